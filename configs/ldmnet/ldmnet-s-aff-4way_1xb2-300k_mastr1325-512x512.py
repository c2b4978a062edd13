# Table 8: AFF for RAM.
_base_ = "ldmnet-s-ram-4way_1xb2-300k_mastr1325-512x512.py"

model = dict(neck=dict(merge=dict(type="mmseg_mamba.AttentionalFeatureFusion")))
