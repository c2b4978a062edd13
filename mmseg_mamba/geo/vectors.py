"""Polygons: read and drawn onto a grid, or traced from a map and written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from ..utils.labels import IGNORED
from .grid import Grid, reproject
from .rasters import naming_errors, open_raster

VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb")

_STRAIGHT = 32  # pixels
_MEASURED_AT_ONCE = 1024  # pixels a side over which a pixel's area is taken to change evenly


class Polygons:
    """The polygons of a file, with the text of one `field` if asked."""

    def __init__(
        self,
        path: Path,
        field: str | None = None,
        layer: str | None = None,
        may_be_empty: bool = False,
    ) -> None:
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
        if field is not None and field not in self.fields and len(shapes):
            raise InputError(f"{path} has no field {field!r}; it has {self.fields}.")
        self.crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
        shapes = shapely.force_2d(shapely.from_wkb(shapes, on_invalid="fix"))
        kept = ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
        if not (kept.any() or may_be_empty) or (shapely.get_dimensions(shapes[kept]) != 2).any():
            raise InputError(f"{path} must hold polygons, and no lines or points.")
        self.shapes = _repaired(shapes[kept])
        if (
            self.crs
            and self.crs.is_geographic
            and (np.abs(shapely.bounds(self.shapes)) > 360).any()
        ):
            raise InputError(
                f"The coordinates of {path} are not degrees, as its CRS says; a GeoJSON that names "
                "no CRS is in degrees. Give it its true CRS, as with `ogr2ogr -a_srs EPSG:...`."
            )
        values = (
            columns[self.fields.index(field)][kept]
            if field in self.fields
            else [None] * len(self.shapes)
        )
        self.values = [_as_text(value) for value in values]
        self._index = shapely.STRtree(self.shapes)

    def on(self, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The polygons near `grid`: their indices, shapes in its pixels, and relative sizes."""
        import shapely

        if (self.crs is None) != (grid.crs is None):
            raise InputError(f"{self.path} can't be aligned with the scene: only one has a CRS.")

        def to_pixels(points: np.ndarray) -> np.ndarray:
            return np.stack(grid.from_world(*reproject(self.crs, grid.crs, *points.T)), 1)

        with naming_errors(self.path, "can't be aligned with the scene"):
            x, y = reproject(grid.crs, self.crs, *grid.to_world(*grid.outline()))
            reach = max(np.ptp(x), np.ptp(y))
            margin = 0.05 * reach
            box = shapely.box(
                x.min() - margin, y.min() - margin, x.max() + margin, y.max() + margin
            )
            near = np.sort(self._index.query(box))
            shapes = self.shapes[near]
            if self.crs != grid.crs or grid.is_warped:
                # A long straight side bends in another CRS, and far parts may not exist in it.
                shapes = shapely.segmentize(
                    _repaired(shapely.intersection(shapes, box)), reach / 16
                )
            has_area = shapely.area(shapes) > 0
            near, shapes = near[has_area], shapes[has_area]
            placed = shapely.transform(shapes, to_pixels) if len(shapes) else shapes
        return near, placed, shapely.area(self.shapes[near]) / reach**2


def draw_polygons(
    layers: Sequence[tuple[Polygons, Sequence[int]]], grid: Grid, fill: int
) -> np.ndarray:
    """A pixel gets the id of the smallest polygon that holds its centre. Each layer has its ids."""
    from rasterio.features import rasterize

    found = [
        (area, shape, ids[index])
        for polygons, ids in layers
        if len(ids)
        for index, shape, area in zip(*polygons.on(grid), strict=True)
    ]
    drawn = np.full((grid.height, grid.width), fill, np.uint8)
    pairs = [(shape, label) for _, shape, label in sorted(found, key=lambda each: -each[0])]
    return rasterize(pairs, out=drawn) if pairs else drawn


def _repaired(shapes: np.ndarray) -> np.ndarray:
    """Valid polygons that cover all that `shapes` enclose, without any lines or points."""
    import shapely

    shapes = shapes.copy()
    for i in np.flatnonzero(~shapely.is_valid(shapes)):
        shapes[i] = shapely.make_valid(shapes[i], method="structure", keep_collapsed=False)
    for i in np.flatnonzero(shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION):
        parts = _repaired(shapely.get_parts(shapes[i]))
        shapes[i] = shapely.union_all(parts[shapely.get_dimensions(parts) == 2])
    return shapes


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
