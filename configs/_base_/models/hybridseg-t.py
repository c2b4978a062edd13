_base_ = "hybridseg.py"

widths = (32, 64, 96, 128)
model = dict(
    backbone=dict(
        backbone=dict(
            widths=widths,
            depths=(1, 1, 2, 2),
            stem_stride=4,
            block=dict(mixer=dict(d_state=8, expand=1), sampling=dict(groups=2)),
        )
    ),
    neck=dict(in_channels=widths, channels=64),
    decode_head=dict(in_channels=widths),
    auxiliary_head=dict(in_channels=widths),
)
