_base_ = "vmamba-tiny_upernet_8xb2-160k_ade20k-512x512.py"

weights = _base_.releases + "vssm_base_0229_ckpt_epoch_237.pth"
model = dict(backbone=dict(arch="base", pretrained=weights))
