optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="Adam", lr=1e-4))
# With no `end`, the decay follows max_epochs.
param_scheduler = [dict(type="CosineAnnealingLR", eta_min=0, by_epoch=True)]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=200, val_interval=1)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50),
    checkpoint=dict(type="CheckpointHook", by_epoch=True, interval=1, max_keep_ckpts=2),
    visualization=dict(type="SegVisualizationHook"),
)
effective_batch = 8
