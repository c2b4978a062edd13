_base_ = ["../_base_/models/segformer.py", "../_base_/recipes/railsem19_256x256.py"]

model = dict(
    data_preprocessor=_base_.inputs,
    backbone=dict(embed_dims=64, num_layers=[3, 4, 6, 3]),
    decode_head=dict(_base_.head, in_channels=[64, 128, 320, 512]),
    test_cfg=dict(mode="whole"),
)
