# MMSeg's HRNetV2-W18, from scratch.
_base_ = "mmseg::_base_/models/fcn_hr18.py"

model = dict(
    type="TiledEncoderDecoder",
    pretrained=None,
    data_preprocessor=dict(_delete_=True, type="BandPreProcessor", bgr_to_rgb=True),
    decode_head=dict(loss_decode=dict(_delete_=True, type="mmseg_mamba.PixelCrossEntropyLoss")),
)
