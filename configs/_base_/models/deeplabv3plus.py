# MMSeg's DeepLabV3+ on ResNet-50, which differs from its PSPNet in the head alone.
_base_ = "pspnet.py"

aspp = dict(_base_.model.decode_head, _delete_=True, type="DepthwiseSeparableASPPHead")
del aspp["pool_scales"]
model = dict(decode_head=dict(aspp, dilations=(1, 12, 24, 36), c1_in_channels=256, c1_channels=48))
