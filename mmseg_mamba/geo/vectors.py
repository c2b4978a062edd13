"""Polygons: read and drawn onto a grid, or traced from a map and written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from ..utils.labels import IGNORED
from .grid import Grid, reproject
from .rasters import naming_errors, open_raster

VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json")

_MEASURED_AT_ONCE = 1024  # pixels a side over which a pixel's area is taken to change evenly


class Polygons:
    """The polygons of a file, with the text of one `field` if asked."""

    def __init__(self, path: Path, field: str | None = None, layer: str | None = None) -> None:
        import pyogrio
        import shapely
        from rasterio.crs import CRS

        self.path = path
        try:
            layers = [name for name, kind in pyogrio.list_layers(path.absolute()) if kind]
            if layer not in layers and (layer or len(layers) != 1):
                raise InputError(
                    f"{path} has the layers {layers}. Choose the labels' with --layer; "
                    "an --aoi needs a file of one layer."
                )
            meta, _, shapes, columns = pyogrio.raw.read(path.absolute(), layer=layer or layers[0])
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise InputError(f"{path} can't be read as polygons: {error}") from None
        self.fields = list(meta["fields"])
        if field is not None and field not in self.fields:
            raise InputError(f"{path} has no field {field!r}; it has {self.fields}.")
        self.crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
        shapes = shapely.from_wkb(shapes, on_invalid="fix")
        kept = ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
        self.shapes = shapes[kept]
        if not len(self.shapes) or (shapely.get_dimensions(self.shapes) != 2).any():
            raise InputError(f"{path} must hold polygons, and no lines or points.")
        values = columns[self.fields.index(field)][kept] if field else [None] * len(self.shapes)
        self.values = [_as_text(value) for value in values]
        self._index = shapely.STRtree(self.shapes)

    def draw(self, grid: Grid, ids: Sequence[int], fill: int) -> np.ndarray:
        """Each pixel whose centre is in polygon `i` gets `ids[i]`; the smallest polygon wins."""
        import shapely
        from rasterio.features import rasterize

        if (self.crs is None) != (grid.crs is None):
            raise InputError(f"{self.path} can't be aligned with the scene: only one has a CRS.")
        drawn = np.full((grid.height, grid.width), fill, np.uint8)
        with naming_errors(self.path, "can't be aligned with the scene"):
            x, y = reproject(grid.crs, self.crs, *grid.to_world(*grid.outline()))
            reach = max(np.ptp(x), np.ptp(y))
            box = np.array([x.min(), y.min(), x.max(), y.max()]) + 0.05 * reach * np.array(
                [-1, -1, 1, 1]
            )
            near = self._index.query(shapely.box(*box))
            near = near[np.lexsort((near, -shapely.area(self.shapes[near])))]
            shapes = self.shapes[near]
            if self.crs != grid.crs:
                # A long straight side bends in another CRS, and far parts may not exist in it.
                shapes = shapely.intersection(shapely.make_valid(shapes), shapely.box(*box))
                shapes = shapely.transform(
                    shapely.segmentize(shapes, reach / 16),
                    lambda points: np.stack(reproject(self.crs, grid.crs, *points.T), 1),
                )
            pairs = [(shape, ids[i]) for shape, i in zip(shapes, near, strict=True) if shape.area]
            return rasterize(pairs, out=drawn, transform=grid.transform) if pairs else drawn


def _as_text(value: Any) -> str | None:
    """2, 2.0 and "2" are the same value, since formats differ in which they can store."""
    if value is None or value != value or not str(value).strip():
        return None
    return (
        str(int(value))
        if isinstance(value, float | np.floating) and value % 1 == 0
        else str(value).strip()
    )


def write_polygons(
    working_map: Path, target: Path, grid: Grid, names: Sequence[str | None]
) -> None:
    """Trace each side-connected region of a class that has a name into a GeoPackage."""
    import pyogrio
    import rasterio
    import shapely
    from rasterio.features import shapes

    found, ids, gaps = [], [], []
    with open_raster(working_map) as raster:
        for outline, value in shapes(rasterio.band(raster, 1)):
            if value == IGNORED:
                gaps.append(shapely.geometry.shape(outline))
            elif names[int(value)] is not None:
                found.append(shapely.geometry.shape(outline))
                ids.append(int(value))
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
