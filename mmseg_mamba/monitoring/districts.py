"""Hectares of each class in each of some polygons, map by map or date by date."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..geo.class_maps import class_names
from ..geo.overlaps import Overlaps
from ..geo.vectors import Polygons
from ..geo.zonal import ground_areas, zonal_areas
from ..io.provenance import check_replaceable, writing_result
from ..utils.console import OnProgress
from ..utils.errors import InputError
from ..utils.labels import rest_class
from ..utils.text import csv_bytes, first_few

_YEAR = r"(?<![0-9])((?:19|20)\d\d)"
_MONTH, _DAY = r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DATES = [
    rf"{_YEAR}[-_.]?{_MONTH}[-_.]?{_DAY}(?:\d{{4,6}})?(?!\d)",
    rf"{_YEAR}[-_]{_MONTH}(?!\d)",
    rf"{_YEAR}(?![\dA-Za-z])",
]
_DAY_OF_YEAR = rf"{_YEAR}(\d\d\d)T\d"  # HLS's


class DistrictAreas(NamedTuple):
    table: Path
    plot: Path | None  # if the maps are of several dates
    rows: list[dict[str, Any]]


def date_of(path: Path) -> date | None:
    """The first date in a map's name, or else in its folder's."""
    for name in path.stem, path.absolute().parent.name:
        if found := re.search(_DAY_OF_YEAR, name):
            return date(int(found[1]), 1, 1) + timedelta(int(found[2]) - 1)
        for found in (found for pattern in _DATES for found in re.finditer(pattern, name)):
            year, month, day = [*map(int, found.groups()), 1, 1][:3]
            with suppress(ValueError):
                return date(year, month, day)
    return None


def _has_day(path: Path) -> bool:
    return any(
        re.search(p, name)
        for p in (_DATES[0], _DAY_OF_YEAR)
        for name in (path.stem, path.absolute().parent.name)
    )


def _observations(maps: Sequence[Path]) -> list[tuple[date | None, list[Path]]]:
    """Maps of one day are one observation. They are in order of time if all are dated."""
    groups = defaultdict(list)
    for path in dict.fromkeys(maps):
        day = date_of(path)
        groups[day, None if day and _has_day(path) else path].append(path)
    found = [(day, paths) for (day, _), paths in groups.items()]
    return (
        sorted(found, key=lambda each: each[0] or date.min)
        if all(day for day, _ in found)
        else found
    )


def _districts(polygons: Polygons, field: str | None) -> tuple[list[str], Polygons]:
    """Polygons with one name are one district. One with no name is called by its number."""
    import shapely

    parts = defaultdict(list)
    for number, (name, shape) in enumerate(zip(polygons.values, polygons.shapes, strict=True), 1):
        parts[name or (f"(no {field}, {number})" if field else str(number))].append(shape)
    joined = [own[0] if len(own) == 1 else shapely.union_all(own) for own in parts.values()]
    return list(parts), polygons.with_shapes(np.array(joined, object))


def district_areas(
    maps: Sequence[Path],
    by: Path,
    field: str | None,
    layer: str | None,
    out: Path,
    on_progress: OnProgress,
) -> DistrictAreas:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"{out} must be a file that ends in .csv.")
    observations, classes = _observations(maps), class_names(maps)
    days = [day for day, _ in observations]
    plot = out.with_suffix(".png") if all(days) and len(set(days)) == len(days) > 1 else None
    for path in filter(None, (out, plot)):
        check_replaceable(path, by)
    names, districts = _districts(Polygons(by, field, layer), field)
    whole = ground_areas(districts) / 1e4

    rows: list[dict[str, Any]] = []
    is_reached = False
    for done, (day, paths) in enumerate(observations, 1):
        overlaps, hectares = Overlaps(paths, len(classes)), np.zeros((len(names), len(classes)))
        for index, grid in enumerate(overlaps.grids):
            if grid.why_no_area:
                raise InputError(f"There are no hectares for {paths[index]}: {grid.why_no_area}.")
            is_reached |= districts.window_on(grid) is not None
            hectares += zonal_areas(overlaps, index, districts) / 1e4
        # Rounded, since the district's own area and its pixels' are measured in different ways.
        unseen = (1 - hectares.sum(1) / np.maximum(whole, 1e-12)).clip(0, 1).round(4)
        rows += [
            {
                "map": "; ".join(path.as_posix() for path in paths),
                "date": day and day.isoformat(),
                "name": name,
                "class": label,
                "hectares": area,
                "share": area / max(total, 1e-12),
                "unseen_share": missed,
            }
            for name, areas, total, missed in zip(
                names, hectares.tolist(), whole.tolist(), unseen.tolist(), strict=True
            )
            for label, area in zip(classes, areas, strict=True)
        ]
        on_progress(done, len(observations))
    if not is_reached:
        raise InputError(f"The polygons of {by} lie outside every map: {first_few(maps, 3)}.")
    with writing_result(out, by) as partial:
        partial.write_bytes(csv_bytes([list(rows[0]), *(list(row.values()) for row in rows)]))
    if plot:
        _plot(rows, classes, plot, by)
    return DistrictAreas(out, plot, rows)


def _plot(rows: Sequence[dict[str, Any]], classes: Sequence[str], path: Path, source: Path) -> None:
    from .charts import draw_series  # here, since Matplotlib is slow to import

    rest, series = rest_class(classes), defaultdict(list)
    for row in rows:
        if rest is None or row["class"] != classes[rest]:
            point = date.fromisoformat(row["date"]), row["hectares"], row["unseen_share"]
            series[f"{row['name']}: {row['class']}"].append(point)
    with writing_result(path, source) as partial:
        draw_series(partial, series)
