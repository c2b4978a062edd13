_base_ = "large.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="mmseg_mamba.VMamba",
        arch="tiny",
        pretrained=True,
        out_indices=(0, 1, 2),
        detail_channels=32,
    ),
    neck=dict(mixer=None),  # the encoder's own scans give the context
)
# These scans are pretrained, so they learn at the encoder's rate.
optim_wrapper = dict(paramwise_cfg=dict(scan=dict(lr=1.5e-4)))
