"""Finds which of a folder's samples are for training, validation and testing."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from ..io.image_files import IMAGE_SUFFIXES, RASTER_SUFFIXES
from ..utils.errors import InputError
from ..utils.text import printable
from .formats.paired import normalised, pair_files
from .samples import Sample, Split
from .spec import FolderSpec

T = TypeVar("T")

USUAL_SPLITS = ("train", "val", "test")
SPLIT_BY_HASH = "It has no splits of its own, so it is split by a hash of the names."
_MOST_NAMED = 8
_SPELLINGS = {"train": "train(ing)?", "val": "val(id(ation)?)?|dev", "test": "test(ing)?"}


def split_name(spelling: str) -> str:
    """The usual name for a spelling such as "Validation" or "train2017"; else the spelling."""
    for name, pattern in _SPELLINGS.items():
        if re.fullmatch(rf"({pattern})[_-]?(\d*|set)", spelling, re.IGNORECASE):
            return name
    return spelling


def stable_fraction(name: str) -> float:
    """A number in [0, 1) that depends on `name` alone."""
    digest = hashlib.sha256(name.encode("utf-8", "replace")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48


def split_by_hash(items: Mapping[str, T], held_out: Mapping[str, float]) -> dict[str, list[T]]:
    """Give `held_out` its exact shares, by a hash of the names, and "train" the rest."""
    ranked = [items[name] for name in sorted(items, key=stable_fraction)]
    dealt = {}
    for split, share in held_out.items():
        count = max(1, round(share * len(items)))
        dealt[split], ranked = ranked[:count], ranked[count:]
    return {"train": ranked, **dealt}


def find_splits(root: Path, spec: FolderSpec) -> dict[str, Split]:
    """Find the splits from folders, else from lists of stems, else 80/20 by a hash of the stem."""
    images, masks = root / spec.images, root / spec.masks
    outer = _by_split(path for path in root.iterdir() if (path / spec.images).is_dir())
    if not images.is_dir() and outer.keys() & USUAL_SPLITS:
        return {
            split: pair_files(folder / spec.images, folder / spec.masks, spec.mask_suffix)
            for split, folder in outer.items()
        }
    if not (images.is_dir() and masks.is_dir()):
        raise _no_layout(root, {"images": images, "masks": masks})

    image_folders, mask_folders = (
        _by_split(path for path in folder.iterdir() if path.is_dir()) for folder in (images, masks)
    )
    if image_folders.keys() & USUAL_SPLITS:
        splits = {}
        for split, folder in image_folders.items():
            own_masks = mask_folders.get(split, masks / folder.name) if mask_folders else masks
            splits[split] = pair_files(folder, own_masks, spec.mask_suffix)
        return splits

    everything = pair_files(images, masks, spec.mask_suffix)
    if listed := listed_splits(root, everything, images):
        return listed
    # By a threshold, not by exact shares, so that adding files moves none.
    ranked = sorted(everything.samples, key=lambda sample: stable_fraction(sample.name))
    held_out = sum(stable_fraction(sample.name) < 0.2 for sample in ranked)
    held_out = min(max(held_out, 1), max(len(ranked) - 1, 0))
    parts = {"train": ranked[held_out:], "val": ranked[:held_out]}
    return {name: Split(sorted(part), everything.problems, True) for name, part in parts.items()}


def _no_layout(root: Path, wanted: Mapping[str, Path]) -> InputError:
    missing = {key: folder for key, folder in wanted.items() if not folder.is_dir()}
    inside = sorted(path for path in root.iterdir() if path.name[0] != ".")
    folders = [printable(path.name) for path in inside if path.is_dir()]
    listing = ", ".join(folders[:_MOST_NAMED] + ["..."] * (len(folders) > _MOST_NAMED))
    return InputError(
        ", and ".join(f"{folder} is not a folder" for folder in missing.values())
        + ". A dataset has images/ and masks/, or a dataset.yaml that names them with "
        + " and ".join(f"'{key}:'" for key in missing)
        + (f". The folders here are {listing}." if folders else ".")
        + " `mmseg-mamba tile` makes one from GeoTIFFs and labels."
        * any(p.suffix.lower() in RASTER_SUFFIXES for p in inside)
    )


def listed_or_hashed(
    root: Path, everything: Split, images: Path, held_out: Mapping[str, float]
) -> dict[str, Split]:
    """Split a public dataset that has no official split: by the user's lists, else by a hash."""
    by_name = {sample.name: sample for sample in everything.samples}
    return listed_splits(root, everything, images) or {
        split: Split(sorted(part), everything.problems)
        for split, part in split_by_hash(by_name, held_out).items()
    }


def listed_splits(root: Path, everything: Split, images: Path) -> dict[str, Split]:
    lists = _by_split(path for path in root.iterdir() if path.suffix.lower() == ".txt")
    usual = {split: path for split, path in lists.items() if split in USUAL_SPLITS}
    return {split: read_list(path, everything, images) for split, path in usual.items()}


def _by_split(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(path for path in paths if path.name[0] != "."):
        split = split_name(path.name if path.is_dir() else path.stem)
        if found.setdefault(split, path) != path and split in USUAL_SPLITS:
            raise InputError(f"{found[split]} and {path} are both the {split} split; keep one.")
    return found


def read_list(path: Path, everything: Split, images: Path) -> Split:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        return Split([], [f"{path} is not UTF-8 text; save it as UTF-8."])
    by_name = {sample.name: sample for sample in everything.samples}
    samples: dict[str, Sample] = {}
    problems = list(everything.problems)
    for number, line in enumerate(lines, 1):
        name = normalised(line.strip().replace("\\", "/"))
        if name not in by_name and name.lower().endswith(IMAGE_SUFFIXES):
            name = name.rpartition(".")[0].removeprefix("./").removeprefix(f"{images.name}/")
        if name in by_name:
            samples[name] = by_name[name]
        elif name and not name.startswith("#"):
            problems.append(
                f"{path}, line {number}: there is no image {line.strip()!r} in {images}."
            )
    return Split(sorted(samples.values()), problems)
