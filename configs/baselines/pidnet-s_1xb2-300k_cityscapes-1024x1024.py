_base_ = ["../_base_/models/pidnet-mining.py", "../_base_/recipes/cityscapes.py"]

model = dict(data_preprocessor=_base_.inputs, decode_head=_base_.head)
train_pipeline = _base_.train_pipeline
train_pipeline.insert(-1, dict(type="GenerateEdge", edge_width=4))
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
