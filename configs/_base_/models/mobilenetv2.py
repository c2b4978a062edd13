model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(type="BandPreProcessor", bgr_to_rgb=True),
    backbone=dict(type="mmseg_mamba.BandMobileNetV2", in_channels=3, pretrained=None),
    decode_head=dict(
        type="mmseg_mamba.UNetHead",
        in_channels=(16, 24, 32, 96, 320),
        num_classes=2,
        out_channels=1,
        subpixels=2,  # from stride 2 to single pixels, for thin ditches
        loss_decode=[dict(type="mmseg_mamba.PixelCrossEntropyLoss", class_weight="from_data")],
    ),
    test_cfg=dict(),
)
