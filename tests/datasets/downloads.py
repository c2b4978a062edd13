"""Generated files in the layouts of public datasets."""

import numpy as np

from ..evaluation.test_obstacles import frame
from ..helpers import save, scene


def _pair(image, mask, seed, values):
    labels = np.resize(np.array(values, np.uint8), (48, 40)).T.copy()
    save(image, scene(seed)[0])
    save(mask, labels)


def make_mastr(root, count=5, together=False):
    images, masks = (root / f"MaSTr1325_{kind}_512x384" for kind in ("images", "masks"))
    for index in range(count):
        stem = f"{'old_' * (index % 2)}{index:04}"
        folders = (root, root) if together else (images, masks)
        _pair(folders[0] / f"{stem}.jpg", folders[1] / f"{stem}m.png", index, [0, 1, 2, 4])
        save((root if together else root / "MaSTr1325_imus_512x384") / f"{stem}.png", scene(0)[1])
    return root


def make_lars(root, merged=False, panoptic=True):
    images, labels = (
        root if merged else root / f"lars_v1.0.0_{k}" for k in ("images", "annotations")
    )
    for number, split in enumerate(["train", "val", "test"]):
        names = [f"yt_{split}_01_{index:05}" for index in range(3)]
        for index, name in enumerate(names):
            save(images / split / f"images/{name}.jpg", scene((number, index), (100, 100))[0])
            if split != "test":
                save(labels / split / f"semantic_masks/{name}.png", frame()[0])
            if split != "test" and panoptic:
                save(labels / split / f"panoptic_masks/{name}.png", frame()[1])
        (images / split / "image_list.txt").write_text("\n".join(names[:2]))
    return root


def make_usvinland(root):
    for seed, split in enumerate(["training", "test"]):
        for size, suffix in ("640_320", "jpg"), ("1280_640", "png"):
            images = root / "Water Segmentation" / split / split / f"{size}_undistorted"
            masks = images.with_name(f"{images.name}_gt")
            _pair(images / f"H05_1_{0:010}.{suffix}", masks / f"H05_1_{0:010}.png", seed, [0, 1])
            save(images.with_name(f"{images.name}_gif") / "a.png", scene(0)[0])
    return root


def make_railsem(root, count=7):
    for index in range(count):
        stem = f"rs19_val/rs{index:05}"
        _pair(root / f"jpgs/{stem}.jpg", root / f"uint8/{stem}.png", index, [*range(19), 255])
    (root / "readme.txt").write_text("not a split")
    return root


def make_cityscapes(root):
    for seed, split in enumerate(["train", "val"]):
        stem = f"{split}/ulm/ulm_000000_000019"
        mask = root / f"gtFine/{stem}_gtFine_labelTrainIds.png"
        _pair(root / f"leftImg8bit/{stem}_leftImg8bit.png", mask, seed, [*range(19), 255])
    return root


def make_ade20k(root):
    for seed, split in enumerate(["training", "validation"]):
        _pair(
            root / f"images/{split}/a.jpg",
            root / f"annotations/{split}/a.png",
            seed,
            [0, 1, 1, 150],
        )
    return root
