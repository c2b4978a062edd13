_base_ = [
    "../_base_/models/ldmnet-s.py",
    "../_base_/datasets/cityscapes.py",
    "../_base_/schedules/adamw_300k.py",
    "../_base_/default_runtime.py",
]

model = dict(
    data_preprocessor=dict(
        size=(1024, 1024), mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    ),
    decode_head=dict(num_classes=19),
    auxiliary_head=dict(num_classes=19),
    test_cfg=dict(mode="whole"),
)
