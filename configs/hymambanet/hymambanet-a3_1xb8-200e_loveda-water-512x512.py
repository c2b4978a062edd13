# A3: A2 with SCE.
_base_ = "hymambanet-a4_1xb8-200e_loveda-water-512x512.py"

model = dict(backbone=dict(frequency=None))
