"""Finds a folder's splits and pairs its images with their masks."""

import hashlib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .image_files import IMAGE_SUFFIXES, list_images
from .spec import FolderSpec

_SPLIT_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


class Sample(NamedTuple):
    name: str  # the stem, after any subfolders
    image: Path
    mask: Path | None
    window: tuple[int, int, int, int] | None = None  # top, bottom, left, right

    def region(self) -> tuple[slice, ...]:
        """The index of the sample's part of its image."""
        return () if self.window is None else (slice(*self.window[:2]), slice(*self.window[2:]))


class Split(NamedTuple):
    """Problems are held back until the split is used: testing needs no other split."""

    samples: list[Sample]
    problems: list[str]


def split_name(spelling: str) -> str:
    return _SPLIT_SPELLINGS.get(spelling.lower(), spelling)


def stable_fraction(name: str) -> float:
    """A number in [0, 1) that depends on `name` alone."""
    return (
        int.from_bytes(hashlib.sha256(name.encode("utf-8", "replace")).digest()[:6], "big") / 2**48
    )


def find_splits(root: Path, spec: FolderSpec) -> dict[str, Split]:
    """By split folders, else by lists of stems, else 80/20 by a hash of the stem."""
    images, masks = root / spec.images, root / spec.masks
    for folder, key in (images, "images"), (masks, "masks"):
        if not folder.is_dir():
            raise InputError(
                f"{folder} is not a folder. A dataset has images/ and masks/, "
                f"or a dataset.yaml whose '{key}:' names the folder."
            )

    image_folders, mask_folders = (_by_split(f.iterdir(), "") for f in (images, masks))
    if image_folders:
        splits = {}
        for split, folder in image_folders.items():
            own_masks = mask_folders.get(split, masks / folder.name) if mask_folders else masks
            splits[split] = pair_files(folder, own_masks, spec.mask_suffix)
        return splits

    everything = pair_files(images, masks, spec.mask_suffix)
    if lists := _by_split(root.iterdir(), ".txt"):
        return {split: _listed(path, everything, images) for split, path in lists.items()}

    ranked = sorted(everything.samples, key=lambda sample: stable_fraction(sample.name))
    held_out = sum(stable_fraction(sample.name) < 0.2 for sample in ranked)
    held_out = min(max(held_out, 1), max(len(ranked) - 1, 0))
    parts = {"train": ranked[held_out:], "val": ranked[:held_out]}
    return {split: Split(sorted(part), everything.problems) for split, part in parts.items()}


def pair_files(images: Path, masks: Path, mask_suffix: str = "") -> Split:
    """Every image below `images`, with the mask of the same stem below `masks` if there is one."""
    problems: list[str] = []

    def by_name(folder: Path, other: Path) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in list_images(folder):
            if folder in other.parents and other in path.parents:
                continue
            name = _normalised(path.relative_to(folder).with_suffix("").as_posix())
            if found.setdefault(name, path) != path:
                problems.append(f"{found[name]} and {path} have the same stem; keep one.")
        return found

    image_paths, mask_paths = by_name(images, masks), by_name(masks, images)
    side_by_side = images.resolve() == masks.resolve()
    if side_by_side and not mask_suffix:
        raise InputError(f"Images and masks share {images}, so dataset.yaml needs 'mask_suffix'.")
    samples = [
        Sample(name, path, mask_paths.get(name + mask_suffix))
        for name, path in image_paths.items()
        if not (
            side_by_side and name.endswith(mask_suffix) and name[: -len(mask_suffix)] in mask_paths
        )
    ]
    if samples and mask_paths and not any(sample.mask for sample in samples):
        problems.append(
            f"No image in {images} has a mask of the same stem in {masks} (such as "
            f"{samples[0].image.name} and {next(iter(mask_paths.values())).name}). "
            "If the masks' stems have an ending, give it as 'mask_suffix' in dataset.yaml."
        )
    return Split(samples, problems)


def _normalised(name: str) -> str:
    """macOS spells accented file names differently from the lists that name them."""
    return unicodedata.normalize("NFC", name)


def _by_split(paths: Iterable[Path], suffix: str) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(paths):
        split = _SPLIT_SPELLINGS.get(path.stem.lower()) if path.suffix.lower() == suffix else None
        if split is not None and found.setdefault(split, path) != path:
            raise InputError(f"{found[split]} and {path} are both the {split} split; keep one.")
    return found


def _listed(path: Path, everything: Split, images: Path) -> Split:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        return Split([], [f"{path} is not UTF-8 text; save it as UTF-8."])
    by_name = {sample.name: sample for sample in everything.samples}
    samples: dict[str, Sample] = {}
    problems = list(everything.problems)
    for number, line in enumerate(lines, 1):
        name = _normalised(line.strip().replace("\\", "/"))
        if name not in by_name and name.lower().endswith(IMAGE_SUFFIXES):
            name = name.rpartition(".")[0].removeprefix("./").removeprefix(f"{images.name}/")
        if name in by_name:
            samples[name] = by_name[name]
        elif name and not name.startswith("#"):
            problems.append(f"{path}, line {number}: there is no image {name!r} in {images}.")
    return Split(sorted(samples.values()), problems)
