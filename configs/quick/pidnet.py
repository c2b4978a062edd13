_base_ = [
    "../_base_/models/pidnet.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/quick.py",
    "../_base_/default_runtime.py",
]

train_pipeline = _base_.train_pipeline
train_pipeline.insert(-1, dict(type="GenerateEdge", edge_width=4))
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
