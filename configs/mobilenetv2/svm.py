_base_ = [
    "../_base_/models/per_pixel.py",
    "../_base_/datasets/folder.py",
    "../_base_/default_runtime.py",
]

runner_type = "PixelRunner"
model = dict(
    decode_head=dict(type="mmseg_mamba.SupportVectorHead", num_classes=2, C=10.0, max_pixels=4000)
)
