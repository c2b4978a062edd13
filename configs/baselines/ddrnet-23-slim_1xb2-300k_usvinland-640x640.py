_base_ = [
    "../_base_/models/ddrnet-mining.py",
    "../_base_/datasets/usvinland.py",
    "../_base_/schedules/adamw_300k.py",
    "../_base_/default_runtime.py",
]

model = dict(data_preprocessor=dict(size=(640, 640)))
