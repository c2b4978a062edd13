_base_ = "segformer.py"

model = dict(
    decode_head=dict(
        loss_decode=[
            dict(type="mmseg_mamba.ClassDiceLoss"),
            dict(type="mmseg_mamba.PixelCrossEntropyLoss", class_weight="from_data"),
            dict(type="mmseg_mamba.StructureLoss", loss_weight=0.1),
            dict(type="mmseg_mamba.EdgeLoss", loss_weight=0.2),
        ]
    )
)
