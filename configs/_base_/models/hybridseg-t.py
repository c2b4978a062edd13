_base_ = "hybridseg.py"

widths = (32, 64, 96, 128)
# These have the scan's state reach the output from the first step.
mixer = dict(normalise_bc=True, out_norm=True, conv_2d=True, dt_range=(1 / 256, 0.5))
model = dict(
    backbone=dict(
        backbone=dict(
            widths=widths,
            depths=(1, 1, 2, 2),
            stem_stride=4,
            block=dict(mixer=dict(mixer, d_state=8, expand=1), sampling=dict(groups=2)),
        )
    ),
    neck=dict(in_channels=widths, channels=64),
    decode_head=dict(
        in_channels=widths,
        # A strong classifier and class weights get small classes, such as people, learnt early.
        init_cfg=dict(type="Normal", std=0.2, override=dict(name="conv_seg")),
        loss_decode=[
            dict(type="mmseg_mamba.ClassDiceLoss"),
            dict(type="mmseg_mamba.PixelCrossEntropyLoss", class_weight="from_data"),
            dict(type="mmseg_mamba.StructureLoss", loss_weight=0.1),
            dict(type="mmseg_mamba.EdgeLoss", loss_weight=0.2),
        ],
    ),
    auxiliary_head=dict(in_channels=widths),
)
