# The main output gets HybridSeg's losses in place of mining. The side outputs keep PIDNet's.
_base_ = "pidnet.py"

detail, replaced, boundary, near_boundary = _base_.model.decode_head.loss_decode
model = dict(
    decode_head=dict(
        type="mmseg_mamba.MultiLossPIDHead",
        loss_decode=[
            detail,
            dict(type="mmseg_mamba.PixelCrossEntropyLoss", class_weight="from_data"),
            boundary,
            near_boundary,
            dict(type="mmseg_mamba.ClassDiceLoss"),
            dict(type="mmseg_mamba.StructureLoss", loss_weight=0.1),
            dict(type="mmseg_mamba.EdgeLoss", loss_weight=0.2),
        ],
    )
)
