"""Reads reference points, from a vector file or from a table with coordinates."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..utils.errors import InputError
from .vectors import VECTOR_SUFFIXES, as_text, read_layer

_TABLE_SUFFIXES = (".csv", ".tsv")
_IN_DEGREES = ("lon|long|lng|longitude", "lat|latitude")
_IN_ANY_CRS = ("x|easting|east|x_?coord|point_x", "y|northing|north|y_?coord|point_y")
_CLASS_FIELDS = "class|label|reference|truth|class_?(id|name)"


class Points(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    crs: Any  # None if a table does not say
    values: list[str | None]


def holds_points(path: Path, layer: str | None) -> bool:
    import shapely

    if path.suffix.lower() not in VECTOR_SUFFIXES or not path.is_file():
        return path.suffix.lower() in _TABLE_SUFFIXES
    dimensions = shapely.get_dimensions(
        shapely.from_wkb(read_layer(path, layer)[1], on_invalid="ignore")
    )
    return bool(dimensions.max(initial=-1) == 0)


def _named(columns: dict[str, Any], pattern: str) -> str | None:
    return next(
        (name for name in columns if re.fullmatch(pattern, name.strip(), re.IGNORECASE)), None
    )


def read_points(path: Path, field: str | None, layer: str | None, crs: str | None) -> Points:
    """The class is in `field`, or else in the one field that can hold it."""
    import shapely
    from rasterio.crs import CRS
    from rasterio.errors import CRSError

    if path.suffix.lower() in _TABLE_SUFFIXES:
        columns = _read_table(path)
        x, y, stated = _coordinates(columns, path)
    else:
        meta, shapes, values = read_layer(path, layer)
        positions, rows = shapely.get_coordinates(shapely.from_wkb(shapes), return_index=True)
        columns = {name: own[rows] for name, own in zip(meta["fields"], values, strict=True)}
        (x, y), stated = positions.T, meta["crs"]
    field = (
        field
        or _named(columns, _CLASS_FIELDS)
        or (next(iter(columns)) if len(columns) == 1 else None)
    )
    if field not in columns:
        raise InputError(f"Say with --field which of {list(columns)} in {path} holds the class.")
    try:
        system = CRS.from_user_input(crs or stated) if crs or stated else None
    except CRSError:
        raise InputError(f"--crs {crs} is not a CRS; write it as EPSG:32633.") from None
    if system and system.is_geographic and (np.abs(y).max() > 90 or np.abs(x).max() > 360):
        raise InputError(f"The coordinates of {path} are not degrees. Give their CRS with --crs.")
    return Points(x, y, system, list(map(as_text, columns[field])))


def _read_table(path: Path) -> dict[str, Any]:
    import pyogrio

    try:
        meta, _, _, columns = pyogrio.raw.read(path.absolute(), encoding="utf-8", HEADERS="YES")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"{path} can't be read as a table: {error}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8.") from None
    is_filled = np.any([[as_text(value) is not None for value in own] for own in columns], 0)
    if not is_filled.any():
        raise InputError(f"{path} has no points.")
    return {name: own[is_filled] for name, own in zip(meta["fields"], columns, strict=True)}


def _coordinates(columns: dict[str, Any], path: Path) -> tuple[np.ndarray, np.ndarray, str | None]:
    """Takes all coordinates out of `columns`."""
    found = []
    for patterns, crs in (_IN_DEGREES, "EPSG:4326"), (_IN_ANY_CRS, None):
        across, down = (_named(columns, pattern) for pattern in patterns)
        if across and down:
            found.append((columns.pop(across), columns.pop(down), crs))
    if not found:
        raise InputError(
            f"{path} needs columns named lon and lat, or x and y; it has {list(columns)}."
        )
    *texts, crs = found[0]
    try:
        x, y = np.array([[float(str(text).replace(",", ".")) for text in own] for own in texts])
    except ValueError as error:
        raise InputError(f"{path} has a coordinate that is no number: {error}.") from None
    return x, y, crs
