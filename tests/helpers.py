"""Tiny generated datasets, and a network small enough to train on them in a second."""

import numpy as np
import pytest
from PIL import Image

from mmseg_mamba.cli import main

WATER_YAML = "classes:\n  land: 0\n  water: 255\n"

TINY_CONFIG = """
_base_ = {base!r}
model = dict(
    backbone=dict(widths=(8, 8, 8), multi_scale_levels=(2,)),
    neck=dict(in_channels=(8, 8, 8), fusion=dict(depth=1)),
    decode_head=dict(in_channels=(8, 8, 8)),
)
train_pipeline = _base_.train_pipeline
train_pipeline[2] = dict(type="RandomCrop", crop_size=(32, 32))
train_dataloader = dict(batch_size=4, num_workers=0, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(num_workers=0)
optim_wrapper = dict(optimizer=dict(lr=0.02))
train_cfg = dict(max_iters=4, val_interval=20)
default_hooks = dict(checkpoint=dict(interval=20))
"""


def scene(seed, size=(40, 48), bands=3):
    """A dark rectangle of "water" on bright noise: uint8 `(H, W, bands)` and boolean `(H, W)`."""
    random = np.random.default_rng(seed)
    water = np.zeros(size, bool)
    top, left = (random.integers(side // 2) for side in size)
    water[top : top + size[0] // 2, left : left + size[1] // 2] = True
    level = np.where(water[..., None], np.linspace(20, 80, bands), np.linspace(200, 150, bands))
    return (level + random.normal(0, 5, level.shape)).clip(0, 255).astype(np.uint8), water


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def save_raster(path, pixels, **profile):
    rasterio = pytest.importorskip("rasterio")
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile
    ) as out:
        out.write(bands)
    return path


def make_folder(root, counts=None, yaml=WATER_YAML, seed=0, **scene_options):
    """`counts` maps a split's folder ("" for flat) to its number of pictures."""
    for number, (split, count) in enumerate((counts or {"train": 6, "val": 3}).items()):
        for index in range(count):
            image, water = scene((seed, number, index), **scene_options)
            save(root / "images" / split / f"{split}{index}.png", image)
            save(root / "masks" / split / f"{split}{index}.png", water * np.uint8(255))
    if yaml:
        (root / "dataset.yaml").write_text(yaml, encoding="utf-8")
    return root


def run(*words):
    return main([str(word) for word in words])


def refusal(capsys, *words):
    """The one message with which a command must fail."""
    capsys.readouterr()
    assert run(*words) == 1
    message = capsys.readouterr().err
    assert message.startswith("error: ") and "Traceback" not in message
    return message


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def visible_files(folder):
    files = (path.relative_to(folder) for path in snapshot(folder))
    return {path.as_posix() for path in files if not any(part[0] == "." for part in path.parts)}
