_base_ = [
    "../_base_/models/hybridseg-t.py",
    "../_base_/datasets/railsem19_256x256.py",
    "../_base_/schedules/adamw_800e.py",
    "../_base_/default_runtime.py",
]

model = dict(test_cfg=dict(mode="whole"))

# A scan's decays and steps get gradients below Adam's usual epsilon, and have far to move.
optim_wrapper = dict(
    constructor="GroupedOptimWrapperConstructor",
    paramwise_cfg=dict(scan=dict(lr=2e-3, eps=1e-12, weight_decay=0)),
)
