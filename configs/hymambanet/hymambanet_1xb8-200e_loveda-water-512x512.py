_base_ = [
    "../_base_/models/hymambanet.py",
    "../_base_/datasets/loveda_water.py",
    "../_base_/schedules/adam_200e.py",
    "../_base_/default_runtime.py",
]

model = dict(
    data_preprocessor=dict(size=(512, 512), mean=[0.0], std=[255.0]), test_cfg=dict(mode="whole")
)
