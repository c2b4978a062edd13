_base_ = "hymambanet.py"

# These have the scan's state reach the output from the first step.
mixer = dict(normalise_bc=True, out_norm=True, conv_2d=True, dt_range=(1 / 256, 0.5))
model = dict(
    backbone=dict(widths=(16, 32, 48, 64, 96), stem_stride=2, block=dict(dropout=0.0)),
    neck=dict(in_channels=(16, 32, 48, 64, 96), fusion=dict(mixer=mixer)),
    decode_head=dict(
        in_channels=(16, 32, 48, 64, 96),
        block=dict(dropout=0.0),
        loss_decode=[
            dict(type="mmseg_mamba.PixelCrossEntropyLoss"),
            dict(type="mmseg_mamba.ClassDiceLoss"),
        ],
    ),
)
