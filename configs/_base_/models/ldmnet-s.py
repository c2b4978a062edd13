model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(type="BandPreProcessor", bgr_to_rgb=True),
    backbone=dict(
        type="mmseg_mamba.LDMBackbone", in_channels=3, channels=32, cross_divisor=8, branch_depth=1
    ),
    neck=dict(
        type="mmseg_mamba.LDMNeck",
        in_channels=(128, 512, 512),
        merge=dict(type="mmseg_mamba.RecombineAttention"),
        scan=dict(
            type="mmseg_mamba.FeatureFusionMamba",
            orders=("hilbert",),
            mixer=dict(
                type="mmseg_mamba.Mamba2Mixer", expand=1, d_state=16, headdim=16, memory=65536
            ),
        ),
    ),
    decode_head=dict(
        type="mmseg_mamba.LDMHead",
        in_index=1,
        in_channels=128,
        channels=64,
        num_classes=3,
        sampler=dict(type="OHEMPixelSampler", thresh=0.7, min_kept=100_000),
        loss_decode=dict(type="mmseg_mamba.PixelCrossEntropyLoss"),
    ),
    auxiliary_head=dict(
        type="mmseg_mamba.LDMHead",
        in_index=0,
        in_channels=64,
        channels=64,
        num_classes=3,
        sampler=dict(type="OHEMPixelSampler", thresh=0.7, min_kept=100_000),
        loss_decode=dict(type="mmseg_mamba.PixelCrossEntropyLoss", loss_weight=0.4),
    ),
    test_cfg=dict(),
)
