_base_ = [
    "../_base_/models/segmenter.py",
    "../_base_/datasets/usvinland.py",
    "../_base_/schedules/adamw_300k.py",
    "../_base_/default_runtime.py",
]

model = dict(
    data_preprocessor=dict(size=(640, 640)),
    backbone=dict(img_size=(640, 640)),
    decode_head=dict(num_classes=2),
)
