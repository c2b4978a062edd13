# Fewer scan directions.
_base_ = "hybridseg_1xb16-800e_railsem19-256x256.py"

model = dict(backbone=dict(backbone=dict(block=dict(mixer=dict(orders=("rows", "columns"))))))
