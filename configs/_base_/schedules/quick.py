optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.01))
# With no `end`, the decay follows max_iters.
param_scheduler = [dict(type="PolyLR", power=0.9, eta_min=0, by_epoch=False)]
train_cfg = dict(type="ResumableIterLoop", max_iters=1000, val_interval=250)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=250, max_keep_ckpts=2),
    visualization=dict(type="SegVisualizationHook"),
)
effective_batch = 8
