# A0: ResNet-50 and FCN.
_base_ = "hybridseg-a1_1xb16-800e_railsem19-256x256.py"

model = dict(backbone=dict(preprocessing=None))
