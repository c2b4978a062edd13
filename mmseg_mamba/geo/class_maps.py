"""Reads maps of class ids, whether ours or another program's."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from ..utils.labels import IGNORED
from .grid import Grid, Window, ranges
from .maps import gaps_in, strips
from .rasters import cache_of, masked_out, naming_errors, nearest_on, open_raster

CLASSES_TAG = "classes"  # a JSON list of names, in the maps that we write


def recorded_classes(maps: Sequence[Path]) -> list[str]:
    """The class names that all the maps have; none if none of them says."""
    recorded = {}
    for path in maps:
        with open_raster(path) as raster:
            if raster.count != 1 or raster.dtypes[0] != "uint8":
                raise InputError(f"{path} is not a map of class ids, which has one 8-bit band.")
            recorded[names_in(raster.tags().get(CLASSES_TAG, ""))] = path
    if len(recorded) > 1:
        each = (f"{path} ({', '.join(names) or 'no names'})" for names, path in recorded.items())
        raise InputError(f"{' and '.join(each)} have different classes.")
    return list(next(iter(recorded)))


def names_in(tag: str) -> tuple[str, ...]:
    """The class names in a map's tag; none if another program uses the tag in its own way."""
    try:
        names = json.loads(tag)
    except ValueError:
        return ()
    is_ours = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return tuple(names) if is_ours else ()


@cache_of()
def class_names(maps: Sequence[Path]) -> list[str]:
    """The recorded names, or else the ids as text, up to the largest that the maps hold."""
    if names := recorded_classes(maps):
        return names
    largest = 1
    for path in maps:
        with open_raster(path) as raster:
            for _, ids in strips(raster):
                largest = max(
                    largest, int(ids.max(initial=0, where=~gaps_in(ids, raster.nodata, 2)))
                )
    return list(map(str, range(largest + 1)))


def read_ids(raster: Any, window: Window, classes: int) -> np.ndarray:
    """A window of a map, with 255 in all its gaps."""
    with naming_errors(raster.name):
        ids = raster.read(1, window=ranges(window))
        return _checked(ids, masked_out(raster, [1], window), raster, classes)


def ids_on(grid: Grid, raster: Any, classes: int) -> np.ndarray:
    """A map at the centres of `grid`'s pixels, with 255 in its gaps and where it does not reach."""
    ids, outside = nearest_on(grid, raster)
    return _checked(np.ascontiguousarray(ids.filled(IGNORED)[..., 0]), outside, raster, classes)


def _checked(ids: np.ndarray, hidden: Any, raster: Any, classes: int) -> np.ndarray:
    if np.any(hidden):
        ids[hidden] = IGNORED
    if classes <= (raster.nodata or 0) < IGNORED:
        ids[ids == raster.nodata] = IGNORED
    if (largest := int((ids + np.uint8(1)).max()) - 1) >= classes:  # 255 wraps round to 0
        raise InputError(f"{raster.name} holds {largest}, but there are {classes} classes.")
    return ids
