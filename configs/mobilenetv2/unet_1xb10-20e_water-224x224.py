# The paper's baseline of 7.76 M parameters: widths 32 to 512, with transposed convolutions.
_base_ = [
    "../_base_/models/unet.py",
    "../_base_/datasets/tiles_224x224.py",
    "../_base_/schedules/sgd_20e.py",
    "../_base_/default_runtime.py",
]

model = dict(
    backbone=dict(base_channels=32, upsample_cfg=dict(type="DeconvModule", kernel_size=2)),
    decode_head=dict(
        in_channels=32,
        channels=32,
        num_convs=0,
        dropout_ratio=0.0,
        loss_decode=dict(class_weight="from_data"),
    ),
    auxiliary_head=None,
    test_cfg=dict(mode="slide", crop_size=(224, 224), stride=(168, 168)),
)
