"""MaSTr1325, LaRS and USVInland."""

from pathlib import Path

from ..formats.paired import pair_files
from ..legend.declared import Legend
from ..samples import Sample, Split, joined
from ..split_lists import USUAL_SPLITS, read_list
from ..splits import listed_or_hashed

_CLASSES = ("obstacle", "water", "sky")
MASTR_LEGEND = Legend(_CLASSES, ((0,), (1,), (2,)), ignore=(4,))
LARS_LEGEND = Legend(_CLASSES, ((0,), (1,), (2,)), ignore=(255,))
LARS_PALETTE = ((247, 195, 37), (41, 167, 224), (90, 75, 164))
USVINLAND_LEGEND = Legend(("land", "water"), ((0,), (1,)))


def mastr_splits(root: Path) -> dict[str, Split]:
    """The two archives in folders of their names, or unpacked together; 80/20 as in the paper."""
    images, masks = root / "MaSTr1325_images_512x384", root / "MaSTr1325_masks_512x384"
    if images.is_dir():
        everything = pair_files(images, masks, "m")
    elif any(root.glob("old_*m.png")):
        # By suffix, since the horizon masks, if they are here too, have the images' stems.
        pairs = ((image, root / f"{image.stem}m.png") for image in sorted(root.glob("[!.]*.jpg")))
        samples = [Sample(i.stem, i, mask if mask.exists() else None) for i, mask in pairs]
        images, everything = root, Split(samples, [])
    else:
        return {}
    return listed_or_hashed(root, everything, images, {"val": 0.2})


def lars_splits(root: Path) -> dict[str, Split]:
    """Images and annotations in their two trees, or merged into one."""
    image_root = next(root.glob("lars_*_images"), root)
    label_root = next(root.glob("lars_*_annotations"), root)
    if image_root == root and not any(root.glob("*/semantic_masks")):
        return {}
    splits = {}
    for name in USUAL_SPLITS:
        images, listing = image_root / name / "images", image_root / name / "image_list.txt"
        if not images.is_dir():
            continue
        split = pair_files(images, label_root / name / "semantic_masks")
        split = read_list(listing, split, images) if listing.exists() else split
        for index, sample in enumerate(split.samples):
            panoptic = label_root / name / "panoptic_masks" / f"{sample.name}.png"
            split.samples[index] = sample._replace(panoptic=panoptic if panoptic.exists() else None)
        splits[name] = split
    return splits


def usvinland_splits(root: Path) -> dict[str, Split]:
    """The official training and test splits. Each frame size is a group."""
    splits = {}
    for name, folder in ("train", "training"), ("test", "test"):
        parts = []
        for above in folder, f"{folder}/{folder}", f"Water*/{folder}", f"Water*/{folder}/{folder}":
            for images in sorted(root.glob(f"{above}/*_undistorted")):
                samples, problems, _ = pair_files(images, images.with_name(f"{images.name}_gt"))
                size = images.name.removesuffix("_undistorted")
                parts.append(
                    Split([s._replace(name=f"{size}/{s.name}") for s in samples], problems)
                )
        if parts:
            splits[name] = joined(parts)
    return splits
