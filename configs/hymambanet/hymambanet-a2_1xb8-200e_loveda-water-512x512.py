# A2: A1 with MSE.
_base_ = "hymambanet-a3_1xb8-200e_loveda-water-512x512.py"

model = dict(neck=dict(skip=None))
