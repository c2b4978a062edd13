# The same updates on four GPUs, without accumulation.
_base_ = "ldmnet-s_1xb2-300k_lars-1024x1024.py"

optim_wrapper = dict(accumulative_counts=1)
train_cfg = dict(max_iters=75_000, val_interval=7500)
