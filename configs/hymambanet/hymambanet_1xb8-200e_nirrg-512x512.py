# The paper's LoveHY recipe, for a folder of near-infrared, red and green tiles given with --data.
# For red, green, blue and near-infrared rasters, put `bands: [4, 1, 2]` in dataset.yaml.
_base_ = [
    "../_base_/models/hymambanet.py",
    "../_base_/datasets/overhead_512x512.py",
    "../_base_/schedules/adam_200e.py",
    "../_base_/default_runtime.py",
]

model = dict(data_preprocessor=dict(scaling="unit"), test_cfg=dict(mode="whole"))
