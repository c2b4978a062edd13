# MMSeg's ICNet on ResNet-18, from scratch and with the mining of LDMNet's recipe.
_base_ = "mmseg::_base_/models/icnet_r50-d8.py"

mining = dict(type="mmseg_mamba.HardPixelCrossEntropyLoss", thresh=0.7, min_kept=100_000)
model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(
        _delete_=True, type="BandPreProcessor", bgr_to_rgb=True, test_cfg=dict(size_divisor=32)
    ),
    backbone=dict(layer_channels=(128, 512), backbone_cfg=dict(depth=18)),
)
for head in _base_.model.decode_head, *_base_.model.auxiliary_head:
    head["loss_decode"] = dict(mining, loss_weight=head["loss_decode"]["loss_weight"])
    head.pop("sampler", None)
del head
