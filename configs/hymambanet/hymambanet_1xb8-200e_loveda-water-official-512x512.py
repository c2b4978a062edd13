# LoveDA's own train and val splits, whole: 512x512 crops in training and tiles in testing.
_base_ = "hymambanet_1xb8-200e_loveda-water-512x512.py"

train_pipeline = _base_.train_pipeline
train_pipeline[2] = dict(type="RandomCrop", crop_size=(512, 512))
test_pipeline = [dict(type="LoadBands"), dict(type="LoadLabels"), dict(type="PackSegInputs")]
tta_pipeline = test_pipeline

model = dict(test_cfg=dict(mode="slide", crop_size=(512, 512), stride=(256, 256)))
train_dataloader = dict(dataset=dict(preset="loveda-water-official", pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(preset="loveda-water-official", pipeline=test_pipeline))
test_dataloader = dict(
    dataset=dict(preset="loveda-water-official", split="val", pipeline=test_pipeline)
)
