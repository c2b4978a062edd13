# LDMNet's recipe, with what it asks of another network's inputs and heads.
_base_ = ["../datasets/cityscapes.py", "../schedules/adamw_300k.py", "../default_runtime.py"]

inputs = dict(size=(1024, 1024), mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
head = dict(num_classes=19)
