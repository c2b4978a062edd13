_base_ = "quick.py"

optim_wrapper = dict(optimizer=dict(lr=6e-5), accumulative_counts=4)
train_cfg = dict(max_iters=300_000, val_interval=30_000)
default_hooks = dict(checkpoint=dict(interval=3000))
