# MMSeg's UPerNet for Swin, as VMamba's authors used it. Its heads read the backbone's widths.
_base_ = "mmseg::_base_/models/upernet_swin.py"

del _base_.model["decode_head"]["in_channels"], _base_.model["auxiliary_head"]["in_channels"]
model = dict(
    type="TiledEncoderDecoder",
    backbone=dict(_delete_=True, type="mmseg_mamba.VMamba", arch="tiny", pretrained=None),
)
