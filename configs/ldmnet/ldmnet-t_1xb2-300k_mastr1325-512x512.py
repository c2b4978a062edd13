_base_ = [
    "../_base_/models/ldmnet-t.py",
    "../_base_/datasets/mastr1325.py",
    "../_base_/schedules/adamw_300k.py",
    "../_base_/default_runtime.py",
]

model = dict(data_preprocessor=dict(size=(512, 512)), test_cfg=dict(mode="whole"))

# A scan's decays and steps get gradients below Adam's usual epsilon, and have far to move.
optim_wrapper = dict(
    constructor="GroupedOptimWrapperConstructor",
    paramwise_cfg=dict(scan=dict(lr=2e-3, eps=1e-12, weight_decay=0)),
)
