_base_ = [
    "../_base_/models/segmenter.py",
    "../_base_/datasets/mastr1325.py",
    "../_base_/schedules/adamw_300k.py",
    "../_base_/default_runtime.py",
]

model = dict(data_preprocessor=dict(size=(512, 512)), decode_head=dict(num_classes=3))
