# Table 9: RAM alone.
_base_ = "ldmnet-s_1xb2-300k_mastr1325-512x512.py"

model = dict(neck=dict(scan=None))
