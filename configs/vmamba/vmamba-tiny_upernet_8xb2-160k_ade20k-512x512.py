_base_ = [
    "../_base_/models/vmamba-upernet.py",
    "mmseg::_base_/datasets/ade20k.py",
    "../_base_/schedules/quick.py",
    "../_base_/default_runtime.py",
]

model = dict(
    data_preprocessor=dict(size=(512, 512)),
    backbone=dict(pretrained=True),
    decode_head=dict(num_classes=150),
    auxiliary_head=dict(num_classes=150),
)
train_pipeline = _base_.train_pipeline
train_pipeline[2]["resize_type"] = "AlignedResize"
train_dataloader = dict(batch_size=2, dataset=dict(pipeline=train_pipeline))
tta_pipeline = _base_.test_pipeline
val_evaluator = dict(_delete_=True, type="ConfusionMetric")
test_evaluator = val_evaluator

optim_wrapper = dict(
    optimizer=dict(lr=6e-5), paramwise_cfg=dict(custom_keys=dict(norm=dict(decay_mult=0.0)))
)
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-6, end=1500, by_epoch=False),
    dict(type="PolyLR", power=1.0, eta_min=0, begin=1500, end=160_000, by_epoch=False),
]
train_cfg = dict(max_iters=160_000, val_interval=16_000)
default_hooks = dict(checkpoint=dict(interval=4000))
effective_batch = 16
