# Widescreen: a person 40 pixels tall in a 1080p frame keeps 21 of them, against 9 at 256x256.
_base_ = "hybridseg_1xb16-800e_railsem19-256x256.py"

model = dict(data_preprocessor=dict(size=(576, 1024)), backbone=dict(backbone=dict(stem_stride=2)))
optim_wrapper = dict(accumulative_counts=8)

train_pipeline = [
    dict(type="LoadBands"),
    dict(type="LoadLabels"),
    dict(type="Resize", scale=(1024, 576), keep_ratio=False),
    dict(type="RandomResize", scale=(1024, 576), ratio_range=(0.8, 1.2), keep_ratio=False),
    dict(type="BandRotate", prob=0.5, degree=15),
    dict(type="RandomCrop", crop_size=(576, 1024)),
    dict(type="RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadBands"),
    dict(type="Resize", scale=(1024, 576), keep_ratio=False),
    dict(type="LoadLabels"),
    dict(type="PackSegInputs"),
]
tta_pipeline = test_pipeline

train_dataloader = dict(batch_size=2, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
