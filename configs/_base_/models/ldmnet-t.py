_base_ = "ldmnet-s.py"

# A norm follows every convolution, so small weights there mean larger relative steps, and a
# strong classifier passes gradients on from the first step. Both shorten a short schedule.
small_weights = dict(type="Kaiming", layer="Conv2d", mode="fan_in", a=3, nonlinearity="leaky_relu")
strong_classifier = dict(type="Normal", std=0.2, override=dict(name="conv_seg"))
no_correction = dict(type="Constant", val=0, override=dict(name="correction"))
hard_pixels = 25_000  # the paper's mining, scaled from 512x512 to 256x256
model = dict(
    backbone=dict(
        channels=16,
        cross_divisor=4,
        branch_depth=2,
        deep_depth=1,
        with_quarter=True,
        first_conv=dict(type="ContrastConv"),
        init_cfg=small_weights,
    ),
    neck=dict(
        in_channels=(64, 256, 256),
        scan=dict(weigh_by_area=True, mixer=dict(d_state=8, memory=8192, normalise_bc=True)),
        init_cfg=small_weights,
    ),
    # Half of the errors lie within a pixel or two of an edge, which 1/8 is too coarse to place.
    decode_head=dict(
        _delete_=True,
        type="mmseg_mamba.UNetHead",
        in_index=(0, 2),
        in_channels=(16, 64),
        subpixels=2,
        num_classes=3,
        init_cfg=[small_weights, strong_classifier, no_correction],
        loss_decode=[
            dict(type="mmseg_mamba.HardPixelCrossEntropyLoss", min_kept=hard_pixels),
            dict(type="mmseg_mamba.ClassDiceLoss"),
        ],
    ),
    auxiliary_head=dict(
        in_index=1,
        in_channels=32,
        channels=32,
        init_cfg=strong_classifier,
        sampler=dict(type="HardPixelSampler", min_kept=hard_pixels),
    ),
)
