# RailSem19 on HybridSeg's four classes, split 70/15/15, with the paper's augmentation.
_base_ = "folder.py"

train_pipeline = [
    dict(type="LoadBands"),
    dict(type="LoadLabels"),
    dict(type="AlignedResize", scale=(256, 256), keep_ratio=False),
    dict(
        type="RandomResize",
        scale=(256, 256),
        ratio_range=(0.8, 1.2),
        keep_ratio=False,
        resize_type="AlignedResize",
    ),
    dict(type="BandRotate", prob=0.5, degree=15),
    dict(type="RandomCrop", crop_size=(256, 256)),
    dict(type="RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadBands"),
    dict(type="Resize", scale=(256, 256), keep_ratio=False),
    dict(type="LoadLabels"),
    dict(type="PackSegInputs"),
]
tta_pipeline = test_pipeline

train_dataloader = dict(
    batch_size=16,
    sampler=dict(type="DefaultSampler"),
    dataset=dict(data_root="data/RailSem19", preset="railsem19-hybridseg", pipeline=train_pipeline),
)
val_dataloader = dict(
    dataset=dict(data_root="data/RailSem19", preset="railsem19-hybridseg", pipeline=test_pipeline)
)
test_dataloader = dict(
    dataset=dict(data_root="data/RailSem19", preset="railsem19-hybridseg", pipeline=test_pipeline)
)
