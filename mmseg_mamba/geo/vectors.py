"""Reads polygons, and draws them onto a grid."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError
from .grid import Grid, Window, reproject
from .rasters import naming_errors

VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb")


def read_layer(path: Path, layer: str | None) -> tuple[dict[str, Any], np.ndarray, Sequence[Any]]:
    """pyogrio's description, the geometries as WKB, and the fields' columns."""
    import pyogrio

    try:
        layers = [name for name, kind in pyogrio.list_layers(path.absolute()) if kind]
        if layer not in layers and (layer or len(layers) != 1):
            raise InputError(
                f"{path} has the layers {layers}. Choose one with --layer; "
                "an --aoi needs a file of one layer."
            )
        meta, _, shapes, columns = pyogrio.raw.read(path.absolute(), layer=layer or layers[0])
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"{path} can't be read as polygons: {error}") from None
    return meta, shapes, columns


class Polygons:
    """The polygons of a file, with the text of one `field` if asked."""

    def __init__(
        self,
        path: Path,
        field: str | None = None,
        layer: str | None = None,
        may_be_empty: bool = False,
    ) -> None:
        import shapely
        from rasterio.crs import CRS

        self.path = path
        meta, shapes, columns = read_layer(path, layer)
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
        self.values = [as_text(value) for value in values]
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

    def with_shapes(self, shapes: np.ndarray) -> "Polygons":
        """Other polygons, in the same CRS."""
        import shapely

        other = copy.copy(self)
        other.shapes, other.values, other._index = (
            shapes,
            [None] * len(shapes),
            shapely.STRtree(shapes),
        )
        return other

    def window_on(self, grid: Grid) -> Window | None:
        """The part of `grid` that the polygons' bounds cover; None if they miss it."""
        import shapely

        inside = shapely.intersection(self.on(grid)[1], shapely.box(0, 0, grid.width, grid.height))
        corners = shapely.get_coordinates(inside[shapely.area(inside) > 0])
        return grid.around(*corners.T) if len(corners) else None

    def cover(self, grid: Grid) -> np.ndarray:
        """Where the centre of a pixel is in any polygon."""
        return draw_polygons([(self, [1] * len(self.shapes))], grid, 0).view(bool)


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


def as_text(value: Any) -> str | None:
    """2, 2.0 and "2" are the same value, since formats differ in which they can store."""
    if value is None or value != value or not str(value).strip():
        return None
    return (
        str(int(value))
        if isinstance(value, float | np.floating) and value % 1 == 0
        else str(value).strip()
    )
