"""Finds the problems that show only when a folder's files are compared with each other."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ...io.image_files import list_images
from ...io.masks import value_rgb
from ...utils.text import first_few
from ..folder import Folder
from ..legend.declared import Legend, colour_advice
from .reading import Reading

Readings = Mapping[str, Sequence[Reading]]

_MOST_NAMED = 3
_MOST_VALUES = 12


def _some(files: Sequence[object]) -> str:
    return first_few(files, _MOST_NAMED)


def repeats(readings: Readings) -> Iterator[tuple[str, Path, str, Path]]:
    """The split and file of an image, and of each later copy of it."""
    first: dict[str, tuple[str, Path]] = {}
    for split, of_split in readings.items():
        for reading in of_split:
            if reading.fingerprint in first:
                yield (*first[reading.fingerprint], split, reading.sample.image)
            elif reading.fingerprint is not None:
                first[reading.fingerprint] = split, reading.sample.image


def shared_between_splits(readings: Readings) -> Iterator[tuple[str, str]]:
    """Yield the later split and a message, for each image that is in two splits."""
    for earlier, original, split, copy in repeats(readings):
        if earlier != split:
            what = (
                f"{copy} is in both {earlier} and {split}"
                if copy == original
                else f"{original} ({earlier}) and {copy} ({split}) are the same picture"
            )
            yield split, f"{what}, which would inflate the scores; keep it in one split."


def lost_class(root: Path, legend: Legend, readings: Sequence[Reading]) -> Iterator[str]:
    """Report masks of 0 and 255 whose 255 would be ignored, although it must be a class."""
    values = {value for reading in readings for value in reading.some_values}
    seen = {int(label) for reading in readings for label in np.flatnonzero(reading.class_pixels)}
    if values == {0, 255} and 255 not in legend.claims and len(seen) < 2:
        yield (
            f"The masks in {root} hold only 0 and 255, and no class claims 255. "
            "In dataset.yaml, add it to a class or to 'ignore'."
        )


def too_few_classes(root: Path, names: Sequence[str], pixels: np.ndarray) -> Iterator[str]:
    if np.count_nonzero(pixels) < 2:
        yield (
            f"The training masks of {root} hold fewer than two of the classes {list(names)}. "
            "Check their values in dataset.yaml."
        )


def absent_classes(names: Sequence[str], pixels: Mapping[str, np.ndarray]) -> Iterator[str]:
    """Warn of each class that has no pixels in a labelled split."""
    labelled = {split: counts for split, counts in pixels.items() if counts.any()}
    by_splits: dict[tuple[str, ...], list[str]] = {}
    for label, name in enumerate(names):
        if lacking := tuple(split for split, counts in labelled.items() if not counts[label]):
            by_splits.setdefault(lacking, []).append(repr(name))
    for lacking, absent in by_splits.items():
        loss = "learnt" if "train" in lacking else "scored there"
        yield (
            f"The class {absent[0]} has no pixels in {' or '.join(lacking)}, so it can't be {loss}."
            if len(absent) == 1
            else f"The classes {', '.join(absent)} have no pixels in {' or '.join(lacking)}, "
            f"so they can't be {loss}."
        )


def colours_as_lists(legend: Legend, pixels: np.ndarray) -> Iterator[str]:
    for name, values, count in zip(legend.names, legend.values, pixels, strict=True):
        if not count and (advice := colour_advice(values)):
            yield f"In the class {name!r}, {advice}."


def oddities(readings: Readings) -> Iterator[str]:
    """Warn of what does not stop training, but is seldom intended."""
    everything = [reading for of_split in readings.values() for reading in of_split]
    if sum(bool(reading.unclaimed) for reading in everything) > 1:
        masks = Counter(value for reading in everything for value in reading.unclaimed)
        usual = sorted(masks, key=lambda value: (-masks[value], value_rgb(value)))[:_MOST_VALUES]
        rarer = f" and {len(masks) - len(usual)} rarer values" if len(masks) > len(usual) else ""
        each = ", ".join(f"{value} (in {masks[value]})" for value in usual)
        yield f"Over all the masks, no class claims {each}{rarer}."
    if empty := [r.sample.mask for r in everything if r.class_pixels and not any(r.class_pixels)]:
        yield f"Every pixel is ignored in {len(empty)} mask(s): {_some(empty)}."
    for fill in sorted({reading.fill for reading in everything if reading.fill is not None}):
        filled = [reading.sample.image for reading in everything if reading.fill == fill]
        yield (
            f"A fill of {fill:g} reaches the edge of {len(filled)} image(s), and is taken for "
            f"no data ('nodata: none' in dataset.yaml keeps it): {_some(filled)}."
        )
    if turned := [r.sample.image for r in everything if r.turned and r.class_pixels]:
        yield (
            f"{len(turned)} photo(s) are turned by their EXIF tag, so their masks must have been "
            f"drawn on the upright photo: {_some(turned)}."
        )
    if twice := [f"{copy} = {first}" for a, first, b, copy in repeats(readings) if a == b]:
        yield f"{len(twice)} picture(s) repeat another of the same split: {_some(twice)}."


def unused_files(folder: Folder) -> Iterator[str]:
    """Masks without an image, and images that no split has."""
    if folder.preset or (folder.layout and folder.layout.has_other_images):
        return
    samples = [sample for split in folder.splits.values() for sample in split.samples]
    used = {path for sample in samples for path in (sample.image, sample.mask)}
    root, found = folder.root, set()
    if folder.layout:
        if unused := [path for path in list_images(root) if path not in used]:
            yield f"{len(unused)} image(s) lack labels or a split, and are unused: {_some(unused)}."
        return
    for kind, name in ("mask", folder.spec.masks), ("image", folder.spec.images):
        tops = [root] if (root / name).is_dir() else sorted(root.iterdir())
        unused = [p for top in tops for p in list_images(top / name) if p not in used]
        if unused := [path for path in unused if path not in found]:
            found.update(unused)
            yield f"{len(unused)} {kind} file(s) belong to no split's samples: {_some(unused)}."
