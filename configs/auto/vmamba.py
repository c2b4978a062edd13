_base_ = "large.py"

releases = "https://github.com/MzeroMiko/VMamba/releases/download/%23v2cls/"
model = dict(
    backbone=dict(
        _delete_=True,
        type="mmseg_mamba.VMamba",
        arch="tiny",
        pretrained=releases + "vssm1_tiny_0230s_ckpt_epoch_264.pth",
        out_indices=(0, 1, 2),
        detail_channels=32,
    ),
    neck=dict(mixer=None),  # the encoder's own scans give the context
)
