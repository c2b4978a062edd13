# A2: A1 with the SADM encoder for ResNet-50.
_base_ = "hybridseg-a3_1xb16-800e_railsem19-256x256.py"

model = dict(neck=None)
