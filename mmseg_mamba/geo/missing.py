"""The rules for which of a scene's pixels have no data."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..utils.errors import InputError
from .grid import Window

_SENTINELS = (0, -999, -9999, -99999, -999999, 9999, -32768, -32767, 32767, 65535)
_LEAST_EDGE, _LEAST_EDGE_SHARE = 8, 0.02


def parse_nodata(written: object) -> float | None:
    """A number; or NaN for "none", since NaN is missing in any case."""
    try:
        return None if written is None else float(str(written).lower().replace("none", "nan"))
    except ValueError:
        raise InputError(f"nodata must be a number or 'none', not {written!r}.") from None


def is_transparency(band: np.ndarray) -> bool:
    """Whether a band is mostly fully on or off. GDAL tags near-infrared as alpha too."""
    on, off = np.count_nonzero(band == band.max()), np.count_nonzero(band == 0)
    return bool(on + off > 0.95 * band.size or on > 0.5 * (band.size - off))


def needs_every_band(dtype: np.dtype, nodata: Sequence[float | None]) -> bool:
    """In 8 bits, one band at 0 or 255 is only a dark or a bright pixel."""
    return dtype == np.uint8 and all(value in (0, 255) for value in nodata)


def at_nodata(bands: np.ndarray, nodata: Sequence[float | None]) -> np.ndarray:
    """Where `bands` are missing by their nodata values."""
    found = np.zeros(bands[0].shape, bool)
    if needs_every_band(bands[0].dtype, nodata):
        return np.logical_and.reduce(
            [band == value for band, value in zip(bands, nodata, strict=True)]
        )
    for band, value in zip(bands, nodata, strict=True):
        if value is not None and value == value:
            # Rounded as the pixels were, since float32's lowest number is often written short.
            found |= band == (band.dtype.type(value) if band.dtype.kind == "f" else value)
    return found


class Fill(NamedTuple):
    """A value that stands for no data, although the file does not say so."""

    value: float
    reach: np.ndarray | None  # the cells of a coarse grid in which it does; None for all

    def find(self, bands: np.ndarray, window: Window, shape: tuple[int, int]) -> np.ndarray:
        """Where `bands`, which show that window of a scene of `shape`, are fill."""
        found = bands[0] == self.value
        if not found.any():
            return found
        found &= np.logical_and.reduce([band == self.value for band in bands])
        if self.reach is None:
            return found
        rows, columns = (
            (span.start + (np.arange(count) + 0.5) * (span.stop - span.start) / count)
            * cells
            / side
            for span, count, cells, side in zip(
                window, found.shape, self.reach.shape, shape, strict=True
            )
        )
        return found & self.reach.take(rows.astype(int), 0, mode="clip").take(
            columns.astype(int), 1, mode="clip"
        )


def _is_extreme(value: float, dtype: np.dtype) -> bool:
    limits = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else ()
    return value in (*_SENTINELS, *limits) or abs(value) >= 1e30


def find_fill(sample: np.ndarray, ends: Sequence[np.ndarray], is_whole: bool) -> Fill | None:
    """An extreme value that all bands share along a part of the edge.

    `sample` is the scene, `(bands, H, W)`, thinned unless it `is_whole`. That can miss a thin
    collar, which then shows in `ends`: the scene's own first and last rows, `(bands, W)`.
    """
    edge = np.concatenate([*ends, sample[:, :, 0], sample[:, :, -1]], 1)
    values, counts = np.unique(edge[0, (edge == edge[0]).all(0)], return_counts=True)
    is_8_bit = sample.dtype == np.uint8
    # Black and white occur in real 8-bit scenes. Wider types all but never have equal bands.
    could_be_real = is_8_bit or len(sample) == 1
    least = max(_LEAST_EDGE, _LEAST_EDGE_SHARE * edge.shape[1]) if could_be_real else 2
    found = [
        (n, v)
        for n, v in zip(counts, values.tolist(), strict=True)
        if n >= least and _is_extreme(v, sample.dtype)
    ]
    if not found or (is_8_bit and len(sample) == 1):
        return None
    value = max(found)[1]
    return Fill(
        value, _joined_to_edge((sample == value).all(0), is_whole) if could_be_real else None
    )


def _joined_to_edge(cells: np.ndarray, is_whole: bool) -> np.ndarray:
    framed = np.pad(cells, 1, constant_values=True).astype(np.uint8)
    regions = cv2.connectedComponents(framed, connectivity=8)[1]
    joined = (regions == regions[0, 0]).astype(np.uint8)
    if not is_whole:  # the fill's own edge lies somewhere in the next cells
        joined = cv2.dilate(joined, np.ones((5, 5), np.uint8))
    return joined[1:-1, 1:-1] > 0
