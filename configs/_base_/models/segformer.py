# MMSeg's SegFormer-B0.
_base_ = "mmseg::_base_/models/segformer_mit-b0.py"

model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(
        _delete_=True,
        type="BandPreProcessor",
        bgr_to_rgb=True,
        test_cfg=dict(size_divisor=32),
    ),
    decode_head=dict(
        num_classes=2, loss_decode=dict(_delete_=True, type="mmseg_mamba.PixelCrossEntropyLoss")
    ),
    test_cfg=dict(_delete_=True),
)
