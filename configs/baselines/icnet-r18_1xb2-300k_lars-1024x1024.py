_base_ = [
    "../_base_/models/icnet.py",
    "../_base_/datasets/lars.py",
    "../_base_/schedules/adamw_300k.py",
    "../_base_/default_runtime.py",
]

model = dict(data_preprocessor=dict(size=(1024, 1024)), decode_head=dict(num_classes=3))
