# Any folder of data. Training chooses the size rule from it, and fills in a crop that is None.
train_pipeline = [
    dict(type="LoadBands"),
    dict(type="LoadLabels"),
    dict(type="RandomCrop", crop_size=None),
    dict(type="RandomFlip", prob=0.5),
    dict(type="BandJitter"),
    dict(type="PackSegInputs"),
]
test_pipeline = [dict(type="LoadBands"), dict(type="LoadLabels"), dict(type="PackSegInputs")]
tta_pipeline = test_pipeline

train_dataloader = dict(
    batch_size=8,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(type="FolderDataset", data_root=None, split="train", pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="FolderDataset", data_root=None, split="val", pipeline=test_pipeline),
)
test_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="FolderDataset", data_root=None, split="test", pipeline=test_pipeline),
)
val_evaluator = dict(type="ConfusionMetric")
test_evaluator = dict(type="ConfusionMetric")
