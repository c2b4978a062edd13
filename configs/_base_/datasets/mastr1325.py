# Frames of 512x384, split 80/20.
_base_ = "folder.py"

train_pipeline = [
    dict(type="LoadBands"),
    dict(type="LoadLabels"),
    dict(
        type="RandomResize",
        scale=(512, 384),
        ratio_range=(0.5, 2.0),
        keep_ratio=True,
        resize_type="AlignedResize",
    ),
    dict(type="RandomCrop", crop_size=(512, 512)),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadBands"),
    dict(type="Resize", scale=(512, 384), keep_ratio=True),
    dict(type="LoadLabels"),
    dict(type="PackSegInputs"),
]
tta_pipeline = test_pipeline

train_dataloader = dict(
    batch_size=2,
    dataset=dict(data_root="data/MaSTr1325", preset="mastr1325", pipeline=train_pipeline),
)
val_dataloader = dict(
    dataset=dict(data_root="data/MaSTr1325", preset="mastr1325", pipeline=test_pipeline)
)
test_dataloader = dict(
    dataset=dict(data_root="data/MaSTr1325", preset="mastr1325", pipeline=test_pipeline)
)
