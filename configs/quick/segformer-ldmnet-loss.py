_base_ = "segformer.py"

mining = dict(type="mmseg_mamba.HardPixelCrossEntropyLoss", min_kept=25_000)
model = dict(decode_head=dict(loss_decode=[mining, dict(type="mmseg_mamba.ClassDiceLoss")]))
