# A model that needs no neighbours: native scale, and tiles that don't overlap.
model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(type="BandPreProcessor", bgr_to_rgb=True),
    backbone=dict(type="mmseg_mamba.RawBands", in_channels=3),
    test_cfg=dict(mode="slide", crop_size=(512, 512), stride=(512, 512)),
)
