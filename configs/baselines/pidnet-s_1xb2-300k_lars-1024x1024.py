_base_ = [
    "../_base_/models/pidnet-mining.py",
    "../_base_/datasets/lars.py",
    "../_base_/schedules/adamw_300k.py",
    "../_base_/default_runtime.py",
]

model = dict(data_preprocessor=dict(size=(1024, 1024)), decode_head=dict(num_classes=3))
train_pipeline = _base_.train_pipeline
train_pipeline.insert(-1, dict(type="GenerateEdge", edge_width=4))
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
