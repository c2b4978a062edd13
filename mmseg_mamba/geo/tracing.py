"""Traces a map's regions into polygons, and writes them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..utils.errors import InputError
from ..utils.labels import IGNORED
from .grid import Grid
from .rasters import open_raster

_STRAIGHT = 32  # pixels
_MEASURED_AT_ONCE = 1024  # pixels a side over which a pixel's area is taken to change evenly


def write_polygons(
    working_map: Path, target: Path, grid: Grid, names: Sequence[str | None], simplify: float = 0
) -> None:
    """Trace each side-connected region of a class that has a name into a GeoPackage.

    Detail under about `simplify` metres is smoothed away, alike on both sides of each border.
    """
    import pyogrio
    import rasterio
    import shapely
    from rasterio.features import shapes

    found, ids, gaps, others = [], [], [], []
    with open_raster(working_map) as raster:
        for outline, value in shapes(rasterio.band(raster, 1)):
            if value == IGNORED:
                gaps.append(shapely.geometry.shape(outline))
            elif names[int(value)] is not None:
                found.append(shapely.geometry.shape(outline))
                ids.append(int(value))
            elif simplify:
                others.append(shapely.geometry.shape(outline))
    regions = np.array(found, object)
    edge = shapely.box(0, 0, grid.width, grid.height).exterior
    cut = np.zeros(len(regions), bool)
    cut[shapely.STRtree(regions).query([edge, *gaps], "intersects")[1]] = True
    hectares = (
        np.full(len(regions), np.nan) if grid.why_no_area else _ground_areas(regions, grid) / 1e4
    )
    columns = {
        "class_id": np.array(ids, np.int32),
        "class": np.array([names[index] for index in ids], object),
        "pixels": shapely.area(regions).round().astype(np.int64),
        "hectares": hectares,
        "cut": cut,
    }
    if simplify:
        # Neighbours must have the same corners along their border, so each gets every pixel's.
        whole = shapely.transform(shapely.segmentize([*found, *gaps, *others], 1), np.round)
        tolerance = simplify / (grid.pixel_size() or 1)
        regions = shapely.coverage_simplify(whole, tolerance, simplify_boundary=False)[: len(found)]
        regions = shapely.simplify(regions, 0)
    if grid.is_warped:  # where a straight side bends
        regions = shapely.segmentize(regions, _STRAIGHT)
    placed = shapely.transform(regions, lambda points: np.stack(grid.to_world(*points.T), 1))
    try:
        pyogrio.raw.write(
            target, shapely.to_wkb(placed), list(columns.values()), list(columns), layer="regions",
            driver="GPKG", geometry_type="Polygon", crs=grid.crs and grid.crs.to_wkt(),
        )  # fmt: skip
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"Writing in {target.parent} failed: {error}") from None


def _ground_areas(regions: np.ndarray, grid: Grid) -> np.ndarray:
    """Square metres of polygons in pixel coordinates: by centroids, halving the large ones."""
    import shapely

    left, top, right, bottom = shapely.bounds(regions).reshape(-1, 4).T
    areas = shapely.area(regions)
    columns, rows = shapely.get_coordinates(shapely.centroid(regions[areas > 0])).T
    areas[areas > 0] *= grid.pixel_areas(rows, columns)
    for i in np.flatnonzero(np.maximum(right - left, bottom - top) > _MEASURED_AT_ONCE):
        first, second = ([left[i], top[i], right[i], bottom[i]] for _ in range(2))
        axis = int(bottom[i] - top[i] > right[i] - left[i])
        # Off the pixel lines, where the polygon's own corners lie.
        first[axis + 2] = second[axis] = (first[axis] + first[axis + 2]) // 2 + 0.5
        halves = [shapely.clip_by_rect(regions[i], *half) for half in (first, second)]
        areas[i] = _ground_areas(np.array(halves, object), grid).sum()
    return areas
