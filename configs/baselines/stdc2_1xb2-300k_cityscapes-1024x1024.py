_base_ = ["../_base_/models/stdc2.py", "../_base_/recipes/cityscapes.py"]

model = dict(data_preprocessor=_base_.inputs, decode_head=_base_.head)
