# MMSeg's PSPNet on ResNet-50, from scratch.
_base_ = "mmseg::_base_/models/pspnet_r50-d8.py"

cross_entropy = dict(_delete_=True, type="mmseg_mamba.PixelCrossEntropyLoss")
model = dict(
    type="TiledEncoderDecoder",
    pretrained=None,
    data_preprocessor=dict(_delete_=True, type="BandPreProcessor", bgr_to_rgb=True),
    decode_head=dict(loss_decode=cross_entropy),
    auxiliary_head=dict(loss_decode=dict(cross_entropy, loss_weight=0.4)),
)
