# Table 8: DDRNet's trunk.
_base_ = "ldmnet-s-ram-rows_1xb2-300k_mastr1325-512x512.py"

model = dict(
    backbone=dict(_delete_=True, type="mmseg_mamba.DDRNetTrunk"),
    neck=dict(in_channels=(128, 256, 512)),
)
