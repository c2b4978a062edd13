# Tiles at native scale, as `mmseg-mamba tile --size 224` cuts them; rotated and shifted.
_base_ = "folder.py"

train_pipeline = [
    dict(type="LoadBands"),
    dict(type="LoadLabels"),
    dict(type="RandomCrop", crop_size=(224, 224)),
    dict(type="BandRotate", prob=0.5, degree=180, shift=0.1),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(
    batch_size=10, sampler=dict(type="DefaultSampler"), dataset=dict(pipeline=train_pipeline)
)
