_base_ = [
    "../_base_/models/ldmnet-t.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/quick.py",
    "../_base_/default_runtime.py",
]

# A scan's decays and steps get gradients below Adam's usual epsilon, and have far to move.
optim_wrapper = dict(
    constructor="GroupedOptimWrapperConstructor",
    paramwise_cfg=dict(scan=dict(lr=2e-2, eps=1e-12, weight_decay=0)),
)
