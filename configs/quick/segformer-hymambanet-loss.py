_base_ = "segformer.py"

model = dict(
    decode_head=dict(
        loss_decode=[
            dict(type="mmseg_mamba.PixelCrossEntropyLoss"),
            dict(type="mmseg_mamba.ClassDiceLoss"),
        ]
    )
)
