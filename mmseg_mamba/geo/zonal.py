"""Measures the classes of a map within polygons. A pixel on a border counts by its share."""

from importlib.util import find_spec

import numpy as np

from ..utils.errors import InputError
from ..utils.labels import IGNORED
from .class_maps import read_ids
from .grid import Grid, Window, ranges, reproject, shifted
from .maps import class_totals
from .overlaps import Overlaps
from .rasters import cache_of, naming_errors, open_raster
from .vectors import Polygons

_BLOCK, _FEW_PIXELS = 512, 12_000
_EVEN_GROUND = 10_000  # metres, over which pixels are taken to be equally large
_EQUAL_AREA = "+proj=laea +ellps=WGS84 +lon_0={} +lat_0={}"


def ground_areas(polygons: Polygons) -> np.ndarray:
    """Each one's square metres on the WGS 84 ellipsoid."""
    import shapely

    if polygons.crs is None:
        raise InputError(f"{polygons.path} has no CRS.")
    left, bottom, right, top = shapely.bounds(polygons.shapes).T
    shapes = shapely.segmentize(
        polygons.shapes, np.nan_to_num(np.hypot(right - left, top - bottom)) / 32 + 1e-12
    )
    with naming_errors(polygons.path, "can't be measured"):
        centre = reproject(polygons.crs, "EPSG:4326", *shapely.get_coordinates(shapes)[:1].T)
        flat = _EQUAL_AREA.format(*np.ravel(centre))
        moved = shapely.transform(
            shapes, lambda xy: np.stack(reproject(polygons.crs, flat, *xy.T), 1)
        )
    return shapely.area(moved)


@cache_of()
def zonal_areas(maps: Overlaps, index: int, polygons: Polygons) -> np.ndarray:
    """`(polygons, classes)` square metres, of the ground that one of the `maps` counts."""
    import shapely

    if find_spec("exactextract") is None:
        raise InputError(
            "Areas by district need exactextract. Run `pip install exactextract`; if it has no "
            "wheel for your Python, install GEOS's headers first, or use Python 3.14."
        )
    grid, totals = maps.grids[index], np.zeros((len(polygons.shapes), 256))
    near, shapes, _ = polygons.on(grid)
    side = int(np.clip(_EVEN_GROUND / (grid.pixel_size() or 1), 16, _BLOCK))
    tree = shapely.STRtree(shapes)
    with open_raster(maps.maps[index]) as raster:
        for rows, _ in grid.windows(side, grid.width):
            # Cut to a strip first, so that a long border is not walked again for every block.
            strip = shapely.box(0, rows.start, grid.width, rows.stop)
            crossing = tree.query(strip)
            pieces = shapely.intersection(shapes[crossing], strip)
            in_strip = shapely.STRtree(pieces)
            for left in range(0, grid.width, side):
                window = rows, slice(left, min(left + side, grid.width))
                block = shapely.box(left, rows.start, window[1].stop, rows.stop)
                if len(found := in_strip.query(block, "intersects")):
                    ids = read_ids(raster, window, maps.classes)
                    if maps.neighbours[index]:
                        ids[maps.repeated(index, window, ids == IGNORED)] = IGNORED
                    own = shapely.intersection(pieces[found], block)
                    totals[near[crossing[found]]] += _in_block(ids, grid, window, own)
    return totals[:, : maps.classes]


def _in_block(ids: np.ndarray, grid: Grid, window: Window, shapes: np.ndarray) -> np.ndarray:
    """exactextract visits every pixel, so it gets only those near a border through mixed ground."""
    import shapely

    totals, sizes = np.zeros((len(shapes), 256)), shapely.area(shapes)
    is_whole = sizes >= ids.size - 1e-6
    if is_whole.any():
        totals[is_whole] = class_totals(ids, grid, window)[1]
    if not len(cut := np.flatnonzero(~is_whole & (sizes > 0))):
        return totals
    pieces, is_even = shapes[cut], ids.min() == ids.max()
    if not is_even and sizes[cut].mean() > _FEW_PIXELS:
        halves = ((len(ids) + 1) // 2, (ids.shape[1] + 1) // 2)
        for own in grid.part(window).windows(*halves):
            rows, columns = quarter = shifted(own, window)
            box = shapely.box(columns.start, rows.start, columns.stop, rows.stop)
            totals[cut] += _in_block(ids[own], grid, quarter, shapely.intersection(pieces, box))
        return totals
    columns, rows = shapely.get_coordinates(shapely.centroid(pieces)).T
    areas = sizes[cut] * grid.pixel_areas(rows, columns)
    if is_even:
        totals[cut, ids[0, 0]] = areas
    else:
        totals[cut] = areas[:, None] * _shares(ids, window, pieces)
    return totals


def _shares(ids: np.ndarray, window: Window, shapes: np.ndarray) -> np.ndarray:
    """`(shapes, 256)`: the share of each shape that each value covers."""
    import shapely
    from exactextract import exact_extract
    from exactextract.raster import NumPyRasterSource

    # Its rows run downwards from the largest y.
    flipped = shapely.transform(list(map(_polygons_of, shapes)), lambda xy: xy * [1, -1])
    features = [{"type": "Feature", "geometry": shape.__geo_interface__} for shape in flipped]
    (top, bottom), (left, right) = ranges(window)
    source = NumPyRasterSource(np.ascontiguousarray(ids), left, -bottom, right, -top)
    shares = np.zeros((len(shapes), 256))
    for own, found in zip(shares, exact_extract(source, features, ["unique", "frac"]), strict=True):
        own[found["properties"]["unique"]] = found["properties"]["frac"]
    return shares


def _polygons_of(shape: object) -> object:
    """Without the lines along which it only touches the block."""
    import shapely

    if shapely.get_type_id(shape) != shapely.GeometryType.GEOMETRYCOLLECTION:
        return shape
    parts = shapely.get_parts(shape)
    return shapely.union_all(parts[shapely.area(parts) > 0])
