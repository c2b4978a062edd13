# Widescreen: a person 40 pixels tall in a 1080p frame keeps 21 of them, against 9 at 256x256.
_base_ = "hybridseg_1xb16-800e_railsem19-256x256.py"

model = dict(data_preprocessor=dict(size=(576, 1024)), backbone=dict(backbone=dict(stem_stride=2)))
optim_wrapper = dict(accumulative_counts=8)

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
train_pipeline[2].scale = train_pipeline[3].scale = test_pipeline[1].scale = (1024, 576)
train_pipeline[5].crop_size = (576, 1024)
tta_pipeline = test_pipeline

train_dataloader = dict(batch_size=2, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
