_base_ = [
    "../_base_/models/auto.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/quick.py",
    "../_base_/default_runtime.py",
]

train_pipeline = [step for step in _base_.train_pipeline if step["type"] != "BandJitter"]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
# Training adds the steps for the viewpoint that it finds in the data.
augmentation = dict(
    camera=[dict(type="BandJitter", hue=0)],
    overhead=[
        dict(type="QuarterTurn"),
        dict(type="BandJitter", brightness=0.04, contrast=0.15, saturation=0.15, hue=0),
    ],
)

amp = "auto"
optim_wrapper = dict(
    constructor="GroupedOptimWrapperConstructor",
    optimizer=dict(type="MuonAdamW", lr=3e-3),
    paramwise_cfg=dict(
        encoder_lr_mult=0.1,
        encoder_matrix_lr_mult=0.3,
        scan=dict(lr=2e-2, eps=1e-12, weight_decay=0),
    ),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=1 / 30, end=30, by_epoch=False),
    *_base_.param_scheduler,
]
train_cfg = dict(val_interval=500)
