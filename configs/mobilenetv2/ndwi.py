_base_ = [
    "../_base_/models/per_pixel.py",
    "../_base_/datasets/folder.py",
    "../_base_/default_runtime.py",
]

runner_type = "PixelRunner"
model = dict(
    data_preprocessor=dict(mean=[0.0], std=[1.0]),  # the index is of the values as they are
    decode_head=dict(
        type="mmseg_mamba.WaterIndexHead", num_classes=2, green=None, nir=None, limit=None
    ),
)
