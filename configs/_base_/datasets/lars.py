# Frames of many sizes, fitted within 2048x1024.
_base_ = "folder.py"

train_pipeline = [
    dict(type="LoadBands"),
    dict(type="LoadLabels"),
    dict(
        type="RandomResize",
        scale=(2048, 1024),
        ratio_range=(0.5, 2.0),
        keep_ratio=True,
        resize_type="AlignedResize",
    ),
    dict(type="RandomCrop", crop_size=(1024, 1024)),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadBands"),
    dict(type="Resize", scale=(2048, 1024), keep_ratio=True),
    dict(type="LoadLabels"),
    dict(type="PackSegInputs"),
]
tta_pipeline = test_pipeline

train_dataloader = dict(
    batch_size=2, dataset=dict(data_root="data/LaRS", preset="lars", pipeline=train_pipeline)
)
val_dataloader = dict(dataset=dict(data_root="data/LaRS", preset="lars", pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(data_root="data/LaRS", preset="lars", pipeline=test_pipeline))
test_evaluator = dict(obstacles=True)
