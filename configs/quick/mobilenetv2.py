_base_ = [
    "../_base_/models/mobilenetv2.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/quick.py",
    "../_base_/default_runtime.py",
]
