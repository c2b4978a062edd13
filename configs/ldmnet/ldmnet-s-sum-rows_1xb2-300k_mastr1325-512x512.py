# Table 9: Mamba-2 alone.
_base_ = "ldmnet-s-ram-rows_1xb2-300k_mastr1325-512x512.py"

model = dict(neck=dict(merge=None))
