# HyMambaNet's inputs: resized to 512x512, with flips, rotation and colour jitter.
_base_ = "folder.py"

train_pipeline = [
    dict(type="LoadBands"),
    dict(type="LoadLabels"),
    dict(type="AlignedResize", scale=(512, 512), keep_ratio=False),
    dict(type="RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]),
    dict(type="BandJitter"),
    dict(type="BandRotate", prob=0.5, degree=180),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadBands"),
    dict(type="Resize", scale=(512, 512), keep_ratio=False),
    dict(type="LoadLabels"),
    dict(type="PackSegInputs"),
]
tta_pipeline = test_pipeline

train_dataloader = dict(sampler=dict(type="DefaultSampler"), dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
