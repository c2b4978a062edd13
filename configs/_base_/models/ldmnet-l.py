# Table 1 as it is written.
_base_ = "ldmnet-s.py"

model = dict(backbone=dict(cross_divisor=1, branch_depth=2))
