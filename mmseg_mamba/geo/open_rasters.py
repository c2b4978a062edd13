"""Scenes that a user has opened already, with rasterio or xarray."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from .bands import BandRequest
from .grid import Grid
from .source import SceneSource
from .stacks import in_memory

_ROWS, _COLUMNS = ("y", "lat", "latitude", "row"), ("x", "lon", "longitude", "column", "col")


def is_open_raster(value: object) -> bool:
    """Without importing either library."""
    return hasattr(value, "read_masks") or (hasattr(value, "dims") and hasattr(value, "attrs"))


@contextmanager
def source_of(value: Any, request: BandRequest) -> Iterator[SceneSource]:
    if hasattr(value, "read_masks"):
        if value.closed:
            raise InputError(f"{value.name} has been closed.")
        yield SceneSource(Path(value.name), value, [value], request)
        return
    array = _bands_first(value.to_array("band") if hasattr(value, "data_vars") else value)
    said = array.encoding | array.attrs  # xarray moves to `encoding` what it has applied
    stored, present = np.asarray(array), None
    nodata = said.get("_FillValue", said.get("nodata"))
    scale, offset = said.get("scale_factor", 1), said.get("add_offset", 0)
    if "scale_factor" in array.encoding or "add_offset" in array.encoding:
        stored = (stored - offset) / scale
    if (own := _stored_whole_type(array, stored)) is not None:
        present = ~np.isnan(stored).any(0)
        stored = np.nan_to_num(stored).round().astype(own)
    if present is not None or nodata != nodata:
        nodata = None
    with in_memory(stored, _grid_of(array), nodata) as raster:
        raster.scales, raster.offsets = [scale] * raster.count, [offset] * raster.count
        if len(names := _band_names(array)) == raster.count:
            raster.descriptions = names
        if present is not None:
            raster.write_mask(present)
        yield SceneSource(Path("The DataArray"), raster, [raster], request)


def _bands_first(array: Any) -> Any:
    rows, columns = ([d for d in array.dims if str(d).lower() in own] for own in (_ROWS, _COLUMNS))
    others = [dim for dim in array.dims if dim not in (*rows, *columns)]
    long = [dim for dim in others if array.sizes[dim] > 1]
    if len(rows) != 1 or len(columns) != 1 or len(long) > 1:
        raise InputError(
            f"The DataArray has the dimensions {dict(array.sizes)}. It needs y, x and at most one "
            "more, for the bands; choose one date first."
        )
    array = array.squeeze([dim for dim in others if dim not in long], drop=True)
    return (array if long else array.expand_dims("band")).transpose(..., *rows, *columns)


def _stored_whole_type(array: Any, stored: np.ndarray) -> np.dtype | None:
    """The file's type, if xarray made floats of its whole numbers only to mask or scale them."""
    own = np.dtype(array.encoding.get("rasterio_dtype") or array.encoding.get("dtype") or float)
    if own.kind not in "iu" or stored.dtype.kind != "f":
        return None
    return own if np.nanmax(np.abs(stored - stored.round()), initial=0) < 0.05 else None


def _band_names(array: Any) -> list[str]:
    """The band coordinate's, or rioxarray's `long_name`, which choosing bands does not change."""
    labels = np.asarray(array[array.dims[0]]).tolist()
    if all(isinstance(label, str) for label in labels):
        return labels
    names = np.ravel(array.attrs.get("long_name", [])).tolist()
    are_numbers = all(isinstance(label, int) and 1 <= label <= len(names) for label in labels)
    return [names[label - 1] for label in labels] if are_numbers else names


def _grid_of(array: Any) -> Grid | None:
    if not hasattr(array, "rio") or array.rio.crs is None:  # which rioxarray adds
        return None
    return Grid(array.shape[1], array.shape[2], array.rio.crs, array.rio.transform())
