# MMSeg's PIDNet-S. Its mining keeps 32,768 pixels of a batch of eight.
mining = dict(type="mmseg_mamba.HardPixelCrossEntropyLoss", thresh=0.9, min_kept=4096)
model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(
        type="BandPreProcessor", bgr_to_rgb=True, test_cfg=dict(size_divisor=32)
    ),
    backbone=dict(type="PIDNet", in_channels=3, channels=32, ppm_channels=96),
    decode_head=dict(
        type="PIDHead",
        in_channels=128,
        channels=128,
        num_classes=2,
        align_corners=True,
        loss_decode=[
            dict(type="mmseg_mamba.PixelCrossEntropyLoss", loss_weight=0.4),
            mining,
            dict(type="BoundaryLoss", loss_weight=20.0),
            mining,
        ],
    ),
    test_cfg=dict(),
)
