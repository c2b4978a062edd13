widths = (64, 128, 256, 512)
model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(type="BandPreProcessor", bgr_to_rgb=True),
    backbone=dict(
        type="mmseg_mamba.PreprocessedBackbone",
        in_channels=3,
        preprocessing=dict(type="mmseg_mamba.StructureAwarePreprocessing", scales=(3, 5, 7)),
        backbone=dict(
            type="mmseg_mamba.SADMEncoder",
            widths=widths,
            depths=(1, 2, 4, 9),
            stem_stride=1,
            block=dict(
                type="mmseg_mamba.DeformableMambaBlock",
                mixer=dict(
                    type="mmseg_mamba.MambaMixer",
                    orders=("rows", "columns", "diagonals", "anti_diagonals"),
                    attend=True,
                    d_state=16,
                    expand=2,
                ),
                sampling=dict(type="mmseg_mamba.DeformableSampler", groups=8),
            ),
        ),
    ),
    neck=dict(type="mmseg_mamba.CrossScaleFusion", in_channels=widths, channels=256),
    decode_head=dict(
        type="mmseg_mamba.GatedDecoderHead",
        in_channels=widths,
        num_classes=4,
        consistency=dict(type="mmseg_mamba.ScaleConsistencyLoss", loss_weight=0.15),
        loss_decode=[
            dict(type="mmseg_mamba.ClassDiceLoss"),
            dict(type="mmseg_mamba.PixelCrossEntropyLoss"),
            dict(type="mmseg_mamba.StructureLoss", loss_weight=0.1),
            dict(type="mmseg_mamba.EdgeLoss", loss_weight=0.2),
        ],
    ),
    auxiliary_head=dict(
        type="mmseg_mamba.FeatureConsistencyHead", in_channels=widths, loss_weight=0.15
    ),
    test_cfg=dict(),
)
