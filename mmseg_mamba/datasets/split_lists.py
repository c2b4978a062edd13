"""The names of splits, and the lists that say which samples are in each."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..io.image_files import IMAGE_SUFFIXES
from ..utils.errors import InputError
from .samples import Sample, Split, normalised

_LIST_FOLDERS = (".", "ImageSets/Segmentation", "splits")  # ours, Pascal VOC's and MMSeg's
USUAL_SPLITS = ("train", "val", "test")
_SPELLINGS = {"train": "train(ing)?", "val": "val(id(ation)?)?|dev", "test": "test(ing)?"}


def split_name(spelling: str) -> str:
    """The usual name for a spelling such as "Validation" or "train2017"; else the spelling."""
    for name, pattern in _SPELLINGS.items():
        if re.fullmatch(rf"({pattern})[_-]?(\d*|set)", spelling, re.IGNORECASE):
            return name
    return spelling


def by_split(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(path for path in paths if path.name[0] != "."):
        split = split_name(path.name if path.is_dir() else path.stem)
        if found.setdefault(split, path) != path and split in USUAL_SPLITS:
            raise InputError(f"{found[split]} and {path} are both the {split} split; keep one.")
    return found


def listed_splits(
    root: Path, everything: Split, images: Path, folders: Iterable[str] = _LIST_FOLDERS
) -> dict[str, Split]:
    """By the first of `folders` that has lists."""
    for folder in (root / name for name in folders if (root / name).is_dir()):
        lists = by_split(path for path in folder.iterdir() if path.suffix.lower() == ".txt")
        if usual := [split for split in lists if split in USUAL_SPLITS]:
            return {split: read_list(lists[split], everything, images) for split in usual}
    return {}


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
            stem = name.rpartition(".")[0].removeprefix("./")
            # The path may be from another machine, as YOLO's lists often are.
            tails = (stem.split("/", depth)[-1] for depth in range(stem.count("/") + 1))
            name = next((tail for tail in tails if tail in by_name), stem)
        if name in by_name:
            samples[name] = by_name[name]
        elif name and not name.startswith("#"):
            problems.append(
                f"{path}, line {number}: there is no image {line.strip()!r} in {images}."
            )
    return Split(sorted(samples.values()), problems)
