# Table 9: Mamba-2 and the Hilbert scan, without RAM.
_base_ = "ldmnet-s_1xb2-300k_mastr1325-512x512.py"

model = dict(neck=dict(merge=None))
