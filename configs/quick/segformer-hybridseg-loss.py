_base_ = "segformer.py"

model = dict(
    decode_head=dict(
        loss_decode=[
            dict(type="ClassDiceLoss"),
            dict(type="PixelCrossEntropyLoss", class_weight="from_data"),
            dict(type="StructureLoss", loss_weight=0.1),
            dict(type="EdgeLoss", loss_weight=0.2),
        ]
    )
)
