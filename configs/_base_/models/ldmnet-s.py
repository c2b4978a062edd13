model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(type="BandPreProcessor", bgr_to_rgb=True, size=(512, 512)),
    backbone=dict(type="LDMBackbone", in_channels=3, channels=32, cross_divisor=8),
    neck=dict(
        type="LDMNeck",
        in_channels=(128, 512, 512),
        merge=dict(type="RecombineAttention"),
        scan=dict(
            type="FeatureFusionMamba",
            orders=("hilbert",),
            mixer=dict(type="Mamba2Mixer", expand=1, d_state=16, headdim=16, memory=65536),
        ),
    ),
    decode_head=dict(
        type="LDMHead",
        in_index=1,
        in_channels=128,
        channels=64,
        num_classes=3,
        sampler=dict(type="OHEMPixelSampler", thresh=0.7, min_kept=100_000),
        loss_decode=dict(type="PixelCrossEntropyLoss"),
    ),
    auxiliary_head=dict(
        type="LDMHead",
        in_index=0,
        in_channels=64,
        channels=64,
        num_classes=3,
        sampler=dict(type="OHEMPixelSampler", thresh=0.7, min_kept=100_000),
        loss_decode=dict(type="PixelCrossEntropyLoss", loss_weight=0.4),
    ),
    test_cfg=dict(),
)
