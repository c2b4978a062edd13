"""Compares two maps of the same ground."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..geo.blocks import overlap
from ..geo.class_maps import class_names, ids_on
from ..geo.grid import Grid
from ..geo.rasters import cache_of, open_raster, sample_shape
from ..inference.streaming import Block
from ..io.drawing import default_palette
from ..io.provenance import check_replaceable
from ..prediction.map_files import writing_map_files
from ..utils.errors import InputError
from ..utils.labels import IGNORED, rest_class
from ..utils.text import csv_bytes

_MOST_CLASSES = 15  # each pair of them needs a value below 255
_ROWS, _COLUMNS, _PICTURE_SIDE = 512, 4096, 1024
# These stay apart for colour-blind readers.
_NEITHER, _GAINED, _LOST, _KEPT = [225, 225, 225], [0, 158, 115], [213, 94, 0], [0, 114, 178]
_COLUMN_NAMES = ("from", "to", "pixels", "hectares")


class Change(NamedTuple):
    files: dict[str, Path]  # by kind: "map", "table", "picture" and "polygons"
    grid: Grid
    rows: list[dict[str, Any]]  # of the table
    hectares: dict[str, float | None]  # by the names of the map's values, such as "water gained"


def _legend(names: Sequence[str]) -> tuple[list[str], list[list[int]]]:
    """The name and colour of each value, `from * classes + to`."""
    pairs = list(product(range(len(names)), repeat=2))
    if len(names) == 2:
        rest = rest_class(names) or 0
        other = names[1 - rest]
        kinds = [
            (names[rest], _NEITHER),
            (f"{other} gained", _GAINED),
            (f"{other} lost", _LOST),
            (f"{other} kept", _KEPT),
        ]
        labels, colours = zip(
            *(kinds[2 * (a != rest) + (b != rest)] for a, b in pairs), strict=True
        )
        return list(labels), list(colours)
    labels = tuple(f"{names[a]} kept" if a == b else f"{names[a]} to {names[b]}" for a, b in pairs)
    hues, greys = (
        default_palette(["", *labels])[1:],
        np.linspace(235, 170, len(names)).astype(int).tolist(),
    )
    return list(labels), [
        [greys[a]] * 3 if a == b else hue for (a, b), hue in zip(pairs, hues, strict=True)
    ]


def _shared_grid(paths: Sequence[Path], grids: Sequence[Grid]) -> Grid:
    """The part of the finer map that the other reaches."""
    first, second = grids
    apart = InputError(f"{paths[0]} and {paths[1]} don't overlap.")
    if not (first.is_placed or second.is_placed):
        if (first.height, first.width) != (second.height, second.width):
            raise InputError(f"{paths[0]} and {paths[1]} have no place, and differ in size.")
        return first
    if (first.crs is None) != (second.crs is None):
        raise InputError(
            f"Only one of {paths[0]} and {paths[1]} has a CRS, so they can't be aligned."
        )
    if not overlap(first, second, 0):
        raise apart
    if (second.pixel_size() or np.inf) < 0.99 * (first.pixel_size() or 0):
        first, second = second, first
    if window := first.around(*first.from_grid(second, *second.outline())):
        return first.part(window)
    raise apart


def _blocks(grid: Grid, before: Any, after: Any, classes: int) -> Iterator[Block]:
    for window in grid.windows(_ROWS, _COLUMNS):
        earlier, later = (ids_on(grid.part(window), each, classes) for each in (before, after))
        is_missing = np.maximum(earlier, later) == IGNORED
        codes = (earlier * np.uint8(classes) + later) | (
            is_missing.view(np.uint8) * np.uint8(IGNORED)
        )
        yield Block(window[0].start, window[1].start, [codes])


@cache_of()
def map_change(
    before: Path, after: Path, out: Path, polygons: bool, min_size: int, simplify: float
) -> Change:
    from .charts import draw_change  # here, since Matplotlib is slow to import

    names = class_names([before, after])
    if len(names) > _MOST_CLASSES:
        raise InputError(
            f"{before} has {len(names)} classes; `change` takes up to {_MOST_CLASSES}."
        )
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out takes a folder.")
    endings = {"polygons": "gpkg", "picture": "png", "table": "csv", "map": "tif"}
    outputs = {kind: out / f"change.{ending}" for kind, ending in endings.items()}
    if not (polygons or outputs["polygons"].exists()):  # or it would contradict the new map
        del outputs["polygons"]
    # The pair is the input, so that another pair's results are not replaced.
    source = Path(f"{before.resolve()}\n{after.resolve()}")
    for path in outputs.values():
        check_replaceable(path, source)

    pairs = list(product(names, repeat=2))
    labels, colours = _legend(names)
    changes = [label if a != b else None for label, (a, b) in zip(labels, pairs, strict=True)]
    notes: dict[str, Any] = {}
    with open_raster(before) as earlier, open_raster(after) as later:
        grid = _shared_grid([before, after], [Grid.of(earlier), Grid.of(later)])
        with writing_map_files(outputs, source, grid, notes) as files:
            files.check_can_simplify(simplify)
            files.write(_blocks(grid, earlier, later, len(names)), min_size)
            files.finish(labels, colours, simplify, changes)
            areas = notes.pop("areas")["rows"]  # or areas.csv would list them with the scenes'
            if not any(pixels for _, _, pixels, _ in areas[:-1]):
                raise InputError(
                    f"{before} and {after} don't overlap on any ground that both have seen."
                )
            rows = [
                [*pair, *row[2:]]
                for pair, row in zip([*pairs, ("nodata",) * 2], areas, strict=True)
            ]
            files.made["table"].write_bytes(csv_bytes([_COLUMN_NAMES, *rows]))
            codes = files.thinned(sample_shape(grid.height, grid.width, _PICTURE_SIDE))
            first, second = (
                f"{path.absolute().parent.name}/" * (before.stem == after.stem) + path.stem
                for path in (before, after)
            )
            draw_change(files.made["picture"], codes, colours, areas, f"From {first} to {second}")
    table = [dict(zip(_COLUMN_NAMES, row, strict=True)) for row in rows]
    return Change(outputs, grid, table, {label: hectares for _, label, _, hectares in areas})
