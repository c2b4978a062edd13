# Table 9: no RAM and no Mamba-2.
_base_ = "ldmnet-s-ram-noscan_1xb2-300k_mastr1325-512x512.py"

model = dict(neck=dict(merge=None))
