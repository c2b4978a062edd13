_base_ = "segformer.py"

model = dict(
    decode_head=dict(loss_decode=[dict(type="PixelCrossEntropyLoss"), dict(type="ClassDiceLoss")])
)
