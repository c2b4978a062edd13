_base_ = [
    "../_base_/models/hybridseg-t.py",
    "../_base_/datasets/railsem19_256x256.py",
    "../_base_/schedules/adamw_800e.py",
    "../_base_/default_runtime.py",
]

model = dict(test_cfg=dict(mode="whole"))
