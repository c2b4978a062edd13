_base_ = [
    "../_base_/models/hymambanet-t.py",
    "../_base_/datasets/loveda_water.py",
    "../_base_/schedules/adam_200e.py",
    "../_base_/default_runtime.py",
]

model = dict(
    data_preprocessor=dict(size=(512, 512), mean=[0.0], std=[255.0]), test_cfg=dict(mode="whole")
)

# A scan's decays and steps get gradients below Adam's usual epsilon, and have far to move.
optim_wrapper = dict(
    constructor="GroupedOptimWrapperConstructor",
    paramwise_cfg=dict(scan=dict(lr=2e-3, eps=1e-12, weight_decay=0)),
)
