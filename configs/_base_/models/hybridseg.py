widths = (64, 128, 256, 512)
model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(type="BandPreProcessor", bgr_to_rgb=True, size=(256, 256)),
    backbone=dict(
        type="PreprocessedBackbone",
        in_channels=3,
        preprocessing=dict(type="StructureAwarePreprocessing", scales=(3, 5, 7)),
        backbone=dict(
            type="SADMEncoder",
            widths=widths,
            depths=(1, 2, 4, 9),
            stem_stride=1,
            block=dict(
                type="DeformableMambaBlock",
                mixer=dict(
                    type="MambaMixer",
                    orders=("rows", "columns", "diagonals", "anti_diagonals"),
                    attend=True,
                    d_state=16,
                    expand=2,
                ),
                sampling=dict(type="DeformableSampler", groups=8),
            ),
        ),
    ),
    neck=dict(type="CrossScaleFusion", in_channels=widths, channels=256),
    decode_head=dict(
        type="GatedDecoderHead",
        in_channels=widths,
        num_classes=4,
        consistency=dict(type="ScaleConsistencyLoss", loss_weight=0.15),
        loss_decode=[
            dict(type="ClassDiceLoss"),
            dict(type="PixelCrossEntropyLoss"),
            dict(type="StructureLoss", loss_weight=0.1),
            dict(type="EdgeLoss", loss_weight=0.2),
        ],
    ),
    auxiliary_head=dict(type="FeatureConsistencyHead", in_channels=widths, loss_weight=0.15),
    test_cfg=dict(),
)
