_base_ = "ldmnet-s.py"

# The paper's mining, scaled from 512x512 to 256x256. Our sampler spares MMSeg's full sort.
sampler = dict(type="HardPixelSampler", min_kept=25_000)
model = dict(
    data_preprocessor=dict(size=(256, 256)),
    backbone=dict(channels=16, cross_divisor=4, deep_depth=1),
    neck=dict(in_channels=(64, 256, 256), scan=dict(mixer=dict(d_state=8))),
    decode_head=dict(in_channels=64, channels=32, sampler=sampler),
    auxiliary_head=dict(in_channels=32, channels=32, sampler=sampler),
)
