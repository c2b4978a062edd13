# With the mining of LDMNet's recipe, and whole images in testing.
_base_ = "ddrnet.py"

mining = dict(type="mmseg_mamba.HardPixelCrossEntropyLoss", thresh=0.7, min_kept=100_000)
model = dict(
    decode_head=dict(loss_decode=[mining, dict(mining, loss_weight=0.4)]),
    test_cfg=dict(mode="whole"),
)
