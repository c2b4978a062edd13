# MMSeg's DDRNet-23-slim. Its mining keeps 32,768 pixels of a batch of eight.
mining = dict(type="mmseg_mamba.HardPixelCrossEntropyLoss", thresh=0.9, min_kept=4096)
model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(
        type="BandPreProcessor", bgr_to_rgb=True, test_cfg=dict(size_divisor=32)
    ),
    backbone=dict(type="DDRNet", in_channels=3, channels=32, ppm_channels=128),
    decode_head=dict(
        type="DDRHead",
        in_channels=128,
        channels=64,
        dropout_ratio=0.0,
        num_classes=2,
        loss_decode=[mining, dict(mining, loss_weight=0.4)],
    ),
    test_cfg=dict(),
)
