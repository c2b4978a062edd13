_base_ = [
    "../_base_/models/mobilenetv2.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/quick.py",
    "../_base_/default_runtime.py",
]

model = dict(data_preprocessor=dict(size=(256, 256)))
