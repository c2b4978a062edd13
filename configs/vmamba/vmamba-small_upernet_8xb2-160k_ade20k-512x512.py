_base_ = "vmamba-tiny_upernet_8xb2-160k_ade20k-512x512.py"

weights = _base_.releases + "vssm_small_0229_ckpt_epoch_222.pth"
model = dict(backbone=dict(arch="small", pretrained=weights))
