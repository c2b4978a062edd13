_base_ = [
    "../_base_/models/bisenetv2.py",
    "../_base_/datasets/usvinland.py",
    "../_base_/schedules/adamw_300k.py",
    "../_base_/default_runtime.py",
]

model = dict(data_preprocessor=dict(size=(640, 640)), decode_head=dict(num_classes=2))
