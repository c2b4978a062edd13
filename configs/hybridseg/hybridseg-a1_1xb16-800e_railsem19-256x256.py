# A1: A0 with SAP.
_base_ = "hybridseg-a2_1xb16-800e_railsem19-256x256.py"

resnet = dict(
    _delete_=True, type="ResNetV1c", depth=50, dilations=(1, 1, 2, 4), strides=(1, 2, 1, 1)
)
model = dict(
    backbone=dict(backbone=resnet),
    decode_head=dict(in_channels=2048, in_index=3, input_transform=None, channels=512),
)
