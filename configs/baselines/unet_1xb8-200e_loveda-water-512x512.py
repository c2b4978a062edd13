_base_ = ["../_base_/models/unet.py", "../_base_/recipes/loveda_water.py"]

model = dict(
    data_preprocessor=_base_.inputs,
    decode_head=_base_.head,
    auxiliary_head=_base_.head,
    test_cfg=dict(mode="whole"),
)
