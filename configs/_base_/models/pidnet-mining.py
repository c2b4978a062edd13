# With the mining of LDMNet's recipe, and whole images in testing.
_base_ = "pidnet.py"

mining = dict(type="mmseg_mamba.HardPixelCrossEntropyLoss", thresh=0.7, min_kept=100_000)
losses = _base_.model.decode_head.loss_decode
losses[1] = losses[3] = mining
model = dict(decode_head=dict(loss_decode=losses), test_cfg=dict(mode="whole"))
