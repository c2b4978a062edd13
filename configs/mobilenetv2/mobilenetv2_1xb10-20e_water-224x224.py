_base_ = [
    "../_base_/models/mobilenetv2.py",
    "../_base_/datasets/tiles_224x224.py",
    "../_base_/schedules/sgd_20e.py",
    "../_base_/default_runtime.py",
]

model = dict(test_cfg=dict(mode="slide", crop_size=(224, 224), stride=(168, 168)))
