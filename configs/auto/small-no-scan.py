_base_ = "small.py"

model = dict(neck=dict(mixer=None))
