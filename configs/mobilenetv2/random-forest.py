_base_ = [
    "../_base_/models/per_pixel.py",
    "../_base_/datasets/folder.py",
    "../_base_/default_runtime.py",
]

runner_type = "PixelRunner"
model = dict(
    decode_head=dict(
        type="mmseg_mamba.RandomForestHead", num_classes=2, trees=150, depth=90, max_pixels=40_000
    )
)
