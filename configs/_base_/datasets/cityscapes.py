_base_ = "mmseg::_base_/datasets/cityscapes_1024x1024.py"

# LDMNet's paper names no colour jitter.
train_pipeline = [step for step in _base_.train_pipeline if step["type"] != "PhotoMetricDistortion"]
for step in train_pipeline:
    if step["type"] == "RandomResize":
        step["resize_type"] = "AlignedResize"
del step
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
tta_pipeline = _base_.test_pipeline
val_evaluator = dict(_delete_=True, type="ConfusionMetric")
test_evaluator = val_evaluator
