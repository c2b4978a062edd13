"""Reads every file of a folder once: to find its problems before a run, and to learn its bands."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .folder import Folder
from .layout import Sample
from .legend import IGNORED
from .masks import Value, read_mask
from .pictures import read_picture

_SAMPLED_SIDE = 128  # band statistics come from a grid of about this many pixels a side


class Reading(NamedTuple):
    """What one image and its mask hold."""

    image: Path
    band_count: int
    pixel_type: str
    pixel_size: float | None
    shape: tuple[int, ...]  # of its samples
    moments: np.ndarray | None  # mean, variance, minimum and maximum of each band
    fingerprint: bytes | None  # None for a blank image
    class_pixels: np.ndarray
    mask_values: set[Value]


@dataclass(frozen=True)
class Survey:
    folder: Folder
    readings: dict[str, list[Reading]]
    band_count: int
    pixel_type: str

    def class_pixels(self, split: str) -> np.ndarray:
        return np.sum([reading.class_pixels for reading in self.readings[split]], 0)


class BandStatistics(NamedTuple):
    mean: np.ndarray
    std: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray


def band_statistics(readings: Sequence[Reading]) -> BandStatistics:
    """Every image weighs the same, as it does in training."""
    moments = [reading.moments for reading in readings if reading.moments is not None]
    means, variances, minima, maxima = np.stack(moments, 1)
    std = np.sqrt(variances.mean(0) + means.var(0))
    return BandStatistics(means.mean(0), std, minima.min(0), maxima.max(0))


def survey(folder: Folder, splits: Sequence[str], band_count: int | None = None) -> Survey:
    """Check `splits`, raising one error that lists all their problems.

    Without `band_count`, the images' usual count is taken.
    """
    problems = [problem for split in splits for problem in folder.problems(split)]
    windows: dict[tuple[str, Path, Path], list[Sample]] = {}
    for split in splits:
        for sample in folder.split(split).samples:
            if sample.mask is not None:
                windows.setdefault((split, sample.image, sample.mask), []).append(sample)
    if not windows:
        raise InputError.listing(folder.root, list(dict.fromkeys(problems)))
    legend = folder.legend  # before the threads, which would each infer it

    def read(key: tuple[str, Path, Path]) -> Reading | str:
        try:
            return _read(folder, *key[1:], windows[key], band_count)
        except InputError as error:
            return str(error)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        results = dict(zip(windows, pool.map(read, windows), strict=True))
        good = {key: found for key, found in results.items() if isinstance(found, Reading)}
        band_count = band_count or _usual_band_count([r.band_count for r in good.values()])
        unusual = [key for key, found in good.items() if found.band_count != band_count]
        results.update(zip(unusual, pool.map(read, unusual), strict=True))

    readings: dict[str, list[Reading]] = {split: [] for split in splits}
    for (split, *_), result in results.items():
        if isinstance(result, Reading):
            readings[split].append(result)
        else:
            problems.append(result)
    everything = [reading for of_split in readings.values() for reading in of_split]
    pixel_type = _most_common([reading.pixel_type for reading in everything] or [""])
    problems += [
        f"{reading.image} is {reading.pixel_type}, but the other images are {pixel_type}."
        for reading in everything
        if reading.pixel_type != pixel_type
    ]
    if folder.preset is None:  # a public dataset's splits are not the user's to mend
        problems += _shared_between_splits(readings)
    values = set().union(*(reading.mask_values for reading in everything))
    classes_seen = np.count_nonzero(sum(reading.class_pixels for reading in everything))
    if values == {0, 255} and 255 not in legend.claims and classes_seen < 2:
        problems.append(
            f"The masks in {folder.root} hold only 0 and 255, and no class claims 255. "
            "In dataset.yaml, add it to a class or to 'ignore'."
        )
    if problems:
        raise InputError.listing(folder.root, list(dict.fromkeys(problems)))
    return Survey(folder, readings, band_count, pixel_type)


def _most_common(items: Sequence[str]) -> str:
    return Counter(items).most_common(1)[0][0]


def _usual_band_count(counts: Sequence[int]) -> int:
    """Grey photos can be read as colour, but not the reverse."""
    usual = Counter(counts or [3]).most_common(1)[0][0]
    return 3 if usual == 1 and 3 in counts else usual


def _shared_between_splits(readings: dict[str, list[Reading]]) -> list[str]:
    first: dict[bytes | None, tuple[str, Path]] = {}
    problems = []
    for split, of_split in readings.items():
        for reading in of_split:
            other_split, other = first.setdefault(reading.fingerprint, (split, reading.image))
            if other_split != split and reading.fingerprint is not None:
                problems.append(
                    f"{other} ({other_split}) and {reading.image} ({split}) are the same picture, "
                    "which would inflate the scores; keep it in one split."
                )
    return problems


def _read(
    folder: Folder, image: Path, mask_path: Path, samples: list[Sample], band_count: int | None
) -> Reading:
    picture, mask = read_picture(image, folder.spec.bands, band_count), read_mask(mask_path)
    height, width, bands = picture.pixels.shape
    if mask.shape != (height, width):
        raise InputError(
            f"{image} is {width}x{height}, but its mask {mask_path} is "
            f"{mask.shape[1]}x{mask.shape[0]}."
        )
    legend = folder.legend
    missing = picture.missing()
    if missing is None and samples[0].window is None:
        pixels = np.bincount(legend.labels(mask), mask.counts(), IGNORED + 1).astype(np.int64)
    else:
        labels = legend.decode(mask)
        if missing is not None:
            labels[missing] = IGNORED
        parts = [labels[sample.region()].ravel() for sample in samples]
        pixels = np.bincount(np.concatenate(parts), minlength=IGNORED + 1)

    step = max(1, int((height * width) ** 0.5) // _SAMPLED_SIDE)
    values = picture.pixels[::step, ::step].reshape(-1, bands).T.astype(np.float64, order="C")
    if missing is not None:
        values = values[:, ~np.isnan(values[0])]
    moments = None
    if values.size:
        moments = np.stack([values.mean(1), values.var(1), values.min(1), values.max(1)])
    blank = moments is None or not moments[1].any()
    return Reading(
        image=image,
        band_count=bands,
        pixel_type=picture.pixel_type,
        pixel_size=picture.grid.pixel_size() if picture.grid else None,
        shape=picture.pixels[samples[0].region()].shape[:2],
        moments=moments,
        fingerprint=None if blank else hashlib.sha256(picture.pixels.data).digest(),
        class_pixels=pixels[: len(legend.names)],
        mask_values={0, 255} if mask.lossy else set(legend.reading(mask)),
    )
