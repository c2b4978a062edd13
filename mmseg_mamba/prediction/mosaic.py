"""Joins the maps of many scenes into one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..geo.class_maps import ids_on
from ..geo.grid import Grid
from ..geo.rasters import cache_of, naming_errors, open_raster, sample_shape
from ..inference.streaming import Block
from ..io.drawing import Palette, colour_table, save_png
from ..io.provenance import inspect_result
from ..utils.errors import InputError
from ..utils.labels import IGNORED
from .jobs import Prediction
from .map_files import PREVIEW_SIDE, writing_map_files
from .outputs import Job, OutputOptions

_NAME = "mosaic"
_ROWS, _COLUMNS = 256, 4096
_SPARSEST = 100  # times its scenes' own pixels, beyond which a large mosaic is refused
_ALWAYS_FINE = 10**9


def mosaic_job(out: Path) -> Job:
    return Job(out / _NAME, out / _NAME, True)


def check_mosaic(jobs: Sequence[Job], out: Path, options: OutputOptions) -> None:
    """Before any scene is run."""
    for job in jobs:
        if not job.is_scene:
            raise InputError(f"{job.image} is not a georeferenced scene, which --mosaic needs.")
        if str(job.output_stem).casefold() == str(out / _NAME).casefold():
            raise InputError(f"The map of {job.image} would take the mosaic's name; rename it.")
    for path in mosaic_job(out).outputs(options).values():
        inspect_result(path, None).check()


def _common_grid(results: Sequence[Prediction], grids: Sequence[Grid]) -> Grid:
    """The finest map's, extended to cover them all."""
    for result, grid in zip(results, grids, strict=True):
        if not grid.is_placed or (grid.crs is None) != (grids[0].crs is None):
            raise InputError(f"{result.source} has no CRS, and so no place in a mosaic.")
    finest = min(grid.pixel_size() or math.inf for grid in grids)
    lattices = [
        g for g in grids if not g.is_warped and (g.pixel_size() or math.inf) <= 1.01 * finest
    ]
    lattice = next(iter(lattices or [grid for grid in grids if not grid.is_warped]), None)
    if lattice is None:
        raise InputError("A mosaic needs a scene with a transform, not control points alone.")
    with naming_errors("The scenes", "can't be put on one grid"):
        columns, rows = np.concatenate([lattice.from_grid(g, *g.outline()) for g in grids], 1)
    spans = [
        slice(math.floor(at.min() + 1e-3), math.ceil(at.max() - 1e-3)) for at in (rows, columns)
    ]
    grid = lattice.part((spans[0], spans[1]))
    own = sum(each.height * each.width for each in grids)
    if grid.height * grid.width > max(_SPARSEST * own, _ALWAYS_FINE):
        raise InputError(
            f"The scenes lie too far apart for a mosaic, which would be {grid.width}x{grid.height}."
        )
    return grid


def _blocks(
    grid: Grid, results: Sequence[Prediction], grids: Sequence[Grid], kinds: Sequence[str]
) -> Iterator[Block]:
    """Each pixel comes from the first scene in which it was seen."""
    extents = [grid.around(*grid.from_grid(own, *own.outline())) for own in grids]
    for rows, columns in grid.windows(_ROWS, _COLUMNS):
        part = grid.part((rows, columns))
        layers = np.full((len(kinds), part.height, part.width), IGNORED, np.uint8)
        for result, extent in zip(results, extents, strict=True):
            pairs = zip(extent or (), (rows, columns), strict=False)
            if extent and all(a.start < b.stop and b.start < a.stop for a, b in pairs):
                unseen = layers[0] == IGNORED
                for layer, kind in zip(layers, kinds, strict=True):
                    with open_raster(result.files[kind]) as raster:
                        np.copyto(layer, ids_on(part, raster, IGNORED), where=unseen)
        yield Block(rows.start, columns.start, list(layers))


@cache_of()
def write_mosaic(
    results: Sequence[Prediction],
    out: Path,
    classes: Sequence[str],
    palette: Palette,
    options: OutputOptions,
) -> Prediction:
    job = mosaic_job(out)
    # Extras from an earlier run are made again too, or they would contradict the new map.
    earlier = job.outputs(OutputOptions(overlay=True, polygons=True))
    extras: dict[str, Any] = {
        k: True for k in earlier if k != "map" and inspect_result(earlier[k], None).digest
    }
    options, grids = replace(options, **extras), [result.grid for result in results]
    grid, outputs = _common_grid(results, grids), job.outputs(options)
    notes: dict[str, Any] = {"is_mosaic": True}
    with writing_map_files(outputs, None, grid, notes) as files:
        files.check_can_simplify(options.simplify)
        kinds = ["map", "confidence"] if options.confidence else ["map"]
        files.write(_blocks(grid, results, grids, kinds), options.min_size)
        files.finish(classes, palette, options.simplify)
        if options.overlay:
            ids = files.thinned(sample_shape(grid.height, grid.width, PREVIEW_SIDE))
            save_png(files.made["overlay"], colour_table(palette)[ids])
    return Prediction(_NAME, outputs, notes["areas"])
