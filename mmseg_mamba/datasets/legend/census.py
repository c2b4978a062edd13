"""Counts the values of a mask, before it is known what they mean."""

from typing import NamedTuple

import numpy as np

from ...io.masks import Mask, Value, value_rgb
from ...utils.labels import MAX_CLASSES
from .declared import JPEG_NOISE, distances, value_of_area

_MOST_VALUES = MAX_CLASSES + 45  # enough to tell that there are too many
_MOST_LOSSY_AREAS = 40


class ValueCounts(NamedTuple):
    """The values in one mask. Each list has an entry for each value."""

    values: list[Value]  # as they show
    indices: list[Value] | None  # into a palette that has colours
    pixels: list[int]
    inner_pixels: list[int]  # those whose four neighbours have the same value
    size: int  # in pixels, with those of values too rare to be listed
    lossy: bool
    nodata: float | None


def count_values(mask: Mask) -> ValueCounts:
    mask = _without_noise(mask) if mask.lossy else mask
    pixels = mask.counts()
    inner = pixels - _edge_pixels(mask) if len(mask.values) > 2 else pixels
    kept = [i for i in np.argsort(-pixels, kind="stable")[:_MOST_VALUES] if pixels[i]]
    has_indices = mask.colours is not None and not mask.grey_palette
    return ValueCounts(
        values=[(mask.colours or mask.values)[i] for i in kept],
        indices=[mask.values[i] for i in kept] if has_indices else None,
        pixels=pixels[kept].tolist(),
        inner_pixels=inner[kept].tolist(),
        size=int(pixels.sum()),
        lossy=mask.lossy,
        nodata=mask.nodata,
    )


def _without_noise(mask: Mask) -> Mask:
    """Snap a lossy mask's pixels to black and white, or to the other values that fill areas."""
    rgb = np.array([value_rgb(value) for value in mask.values])
    away: dict[Value, np.ndarray] = {value: distances(rgb, value) for value in (0, 255)}
    if value_of_area(mask, np.minimum(*away.values()) > JPEG_NOISE) is not None:
        away, far = {}, np.ones(len(rgb), bool)
        while len(away) < _MOST_LOSSY_AREAS and (value := value_of_area(mask, far)) is not None:
            away[value] = distances(rgb, value)
            far &= away[value] > JPEG_NOISE
    nearest = np.argmin(list(away.values()), 0)
    return mask._replace(values=list(away), run_values=nearest[mask.run_values])


def _edge_pixels(mask: Mask) -> np.ndarray:
    indices, edge = mask.indices(), np.zeros(mask.shape, bool)
    for along, marks in (indices, edge), (indices.T, edge.T):
        differs = along[1:] != along[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    return np.bincount(indices[edge], minlength=len(mask.values))
