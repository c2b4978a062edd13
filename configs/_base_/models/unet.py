# MMSeg's U-Net.
_base_ = "mmseg::_base_/models/fcn_unet_s5-d16.py"

model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(
        _delete_=True,
        type="BandPreProcessor",
        bgr_to_rgb=True,
        test_cfg=dict(size_divisor=32),
    ),
    decode_head=dict(loss_decode=dict(_delete_=True, type="mmseg_mamba.PixelCrossEntropyLoss")),
    auxiliary_head=dict(
        loss_decode=dict(_delete_=True, type="mmseg_mamba.PixelCrossEntropyLoss", loss_weight=0.4)
    ),
    test_cfg=dict(_delete_=True),
)
