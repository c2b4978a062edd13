# Frames of 640x320 and 1280x640, all taken at the larger size.
_base_ = "folder.py"

train_pipeline = [
    dict(type="LoadBands"),
    dict(type="LoadLabels"),
    dict(
        type="RandomResize",
        scale=(1280, 640),
        ratio_range=(0.5, 2.0),
        keep_ratio=True,
        resize_type="AlignedResize",
    ),
    dict(type="RandomCrop", crop_size=(640, 640)),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadBands"),
    dict(type="Resize", scale=(1280, 640), keep_ratio=True),
    dict(type="LoadLabels"),
    dict(type="PackSegInputs"),
]
tta_pipeline = test_pipeline

train_dataloader = dict(
    batch_size=2,
    dataset=dict(data_root="data/USVInland", preset="usvinland", pipeline=train_pipeline),
)
val_dataloader = dict(
    dataset=dict(data_root="data/USVInland", preset="usvinland", pipeline=test_pipeline)
)
test_dataloader = dict(
    dataset=dict(data_root="data/USVInland", preset="usvinland", pipeline=test_pipeline)
)
