# A1: A0 with the enhanced VGG block.
_base_ = "hymambanet-a2_1xb8-200e_loveda-water-512x512.py"

model = dict(backbone=dict(multi_scale=None))
