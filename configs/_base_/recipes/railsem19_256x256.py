# HybridSeg's recipe, with what it asks of another network's inputs and heads.
_base_ = ["../datasets/railsem19_256x256.py", "../schedules/adamw_800e.py", "../default_runtime.py"]

inputs = dict(size=(256, 256))
head = dict(num_classes=4)
