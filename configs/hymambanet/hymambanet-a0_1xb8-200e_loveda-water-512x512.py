# A0: a plain U-Net of the same widths.
_base_ = "hymambanet-a1_1xb8-200e_loveda-water-512x512.py"

model = dict(
    backbone=dict(block=dict(_delete_=True, type="mmseg_mamba.PlainUNetBlock")),
    decode_head=dict(block=dict(_delete_=True, type="mmseg_mamba.PlainUNetBlock")),
)
