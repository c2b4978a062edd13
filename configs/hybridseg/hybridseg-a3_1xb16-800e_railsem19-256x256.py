# A3: A2 with MSFF.
_base_ = "hybridseg-a4_1xb16-800e_railsem19-256x256.py"

model = dict(auxiliary_head=None)
