# HyMambaNet's recipe, with what it asks of another network's inputs and heads.
_base_ = ["../datasets/loveda_water.py", "../schedules/adam_200e.py", "../default_runtime.py"]

inputs = dict(size=(512, 512), mean=[0.0], std=[255.0])
head = dict(num_classes=2, out_channels=1, threshold=0.5)
