# MMSeg's Segmenter on ViT-S, from scratch and with the mining of LDMNet's recipe.
_base_ = "mmseg::_base_/models/segmenter_vit-b16_mask.py"

mining = dict(type="mmseg_mamba.HardPixelCrossEntropyLoss", thresh=0.7, min_kept=100_000)
width = dict(embed_dims=384, num_heads=6)
model = dict(
    type="TiledEncoderDecoder",
    data_preprocessor=dict(
        _delete_=True, type="BandPreProcessor", bgr_to_rgb=True, test_cfg=dict(size_divisor=32)
    ),
    pretrained=None,
    backbone=width,
    decode_head=dict(width, in_channels=384, channels=384, loss_decode=dict(mining, _delete_=True)),
    test_cfg=dict(_delete_=True, mode="whole"),
)
