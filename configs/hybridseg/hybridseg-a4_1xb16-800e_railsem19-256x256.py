# A4: A3 with the consistency of features. The whole network adds the gated decoder.
_base_ = "hybridseg_1xb16-800e_railsem19-256x256.py"

model = dict(
    decode_head=dict(
        _delete_=True,
        type="FCNHead",
        in_channels=(512, 256, 128, 64),
        in_index=(3, 2, 1, 0),
        input_transform="resize_concat",
        channels=256,
        concat_input=False,
        num_classes=4,
        norm_cfg=dict(type="BN"),
        loss_decode=_base_.model.decode_head.loss_decode,
    )
)
