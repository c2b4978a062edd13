_base_ = "small.py"

model = dict(
    backbone=dict(model_name="convnext_tiny.in12k_ft_in1k", detail_channels=32),
    neck=dict(channels=192),
    decode_head=dict(channels=32),
)
# A stronger encoder has more to lose by large steps.
optim_wrapper = dict(paramwise_cfg=dict(encoder_lr_mult=0.05, encoder_matrix_lr_mult=0.15))
