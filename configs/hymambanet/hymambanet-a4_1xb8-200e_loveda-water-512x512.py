# A4: A3 with WFE.
_base_ = "hymambanet-a5_1xb8-200e_loveda-water-512x512.py"

model = dict(neck=dict(fusion=None))
