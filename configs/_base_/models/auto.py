# A pretrained encoder down to stride 16, two scans for context, and a slim decoder.
model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(
        type="BandPreProcessor", bgr_to_rgb=True, scaling="imagenet", test_cfg=dict(size_divisor=16)
    ),
    backbone=dict(
        type="mmseg_mamba.TimmEncoder",
        model_name="convnext_atto.d2_in1k",
        pretrained=True,
        in_channels=3,
        max_stride=16,
        detail_channels=16,
    ),
    neck=dict(
        type="mmseg_mamba.ContextNeck",
        channels=96,
        depth=2,
        mixer=dict(
            type="mmseg_mamba.MambaMixer",
            expand=1,
            d_state=8,
            dt_rank=8,
            normalise_bc=True,
            out_norm=True,
            conv_2d=True,
            dt_range=(1 / 256, 0.5),
        ),
    ),
    decode_head=dict(
        type="mmseg_mamba.SlimUNetHead",
        channels=16,
        subpixels=2,
        num_classes=2,
        loss_decode=[
            dict(type="mmseg_mamba.PixelCrossEntropyLoss"),
            dict(type="mmseg_mamba.ClassDiceLoss"),
        ],
    ),
    test_cfg=dict(),
)
