"""Pairs images with their masks."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .image_files import list_images


class Sample(NamedTuple):
    name: str  # the stem, after any subfolders
    image: Path
    mask: Path | None
    window: tuple[int, int, int, int] | None = None  # top, bottom, left, right
    panoptic: Path | None = None  # LaRS's labels of single obstacles

    def region(self) -> tuple[slice, ...]:
        """The index of the sample's part of its image."""
        return () if self.window is None else (slice(*self.window[:2]), slice(*self.window[2:]))

    @property
    def group(self) -> str:
        """Its subfolder within the split, such as "night"; empty if it has none."""
        return self.name.partition("/")[0] if "/" in self.name else ""


class Split(NamedTuple):
    """Problems are held back until the split is used: testing needs no other split."""

    samples: list[Sample]
    problems: list[str]
    by_hash: bool = False  # we made this split, not the folder's owner


def joined(splits: Iterable[Split]) -> Split:
    whole = Split([], [])
    for split in splits:
        whole.samples.extend(split.samples)
        whole.problems.extend(split.problems)
    return Split(sorted(whole.samples, key=lambda sample: sample.name), whole.problems)


def pair_files(images: Path, masks: Path, mask_suffix: str = "") -> Split:
    """Every image below `images`, with the mask of the same stem below `masks` if there is one."""
    problems: list[str] = []

    def by_name(folder: Path, other: Path) -> dict[str, Path]:
        found: dict[str, Path] = {}
        holds_other = folder in other.parents
        for path in list_images(folder):
            if holds_other and other in path.parents:
                continue
            name = normalised(path.relative_to(folder).with_suffix("").as_posix())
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
        first = samples[0].name
        endings = sorted((n[len(first) :] for n in mask_paths if n.startswith(first)), key=len)
        problems.append(
            f"No image in {images} has a mask of the same stem in {masks} (such as "
            f"{samples[0].image.name} and {next(iter(mask_paths.values())).name}). "
            "If the masks' stems have an ending, give it as 'mask_suffix' in dataset.yaml"
            + (f": it seems to be {endings[0]!r}." if endings and endings[0] else ".")
        )
    return Split(samples, problems)


def normalised(name: str) -> str:
    """macOS spells accented file names differently from the lists that name them."""
    return unicodedata.normalize("NFC", name)
