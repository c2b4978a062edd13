_base_ = [
    "../_base_/models/hybridseg.py",
    "../_base_/datasets/railsem19_256x256.py",
    "../_base_/schedules/adamw_800e.py",
    "../_base_/default_runtime.py",
]

model = dict(data_preprocessor=dict(size=(256, 256)), test_cfg=dict(mode="whole"))
