"""Generated scenes and labels on a 10 m grid at UTM's central meridian."""

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.warp import transform_geom

from .helpers import save_raster

CRS, LEFT, TOP = "EPSG:32633", 500_000, 5_000_000
GRID = {"crs": CRS, "transform": rasterio.Affine(10, 0, LEFT, 0, -10, TOP)}
HECTARES_A_PIXEL = 0.01 / 0.9996**2

# (left, top, right, bottom) in pixels, spread over a scene of 240x320.
PONDS = [(x, y, x + 21, y + 17) for x in range(9, 300, 50) for y in range(11, 220, 45)]


def water_of(boxes, size=(240, 320)):
    water = np.zeros(size, bool)
    for left, top, right, bottom in boxes:
        water[top:bottom, left:right] = True
    return water


def photo_of(water, bands=3, seed=0):
    """In the colours of `helpers.scene`."""
    level = np.where(water[..., None], np.linspace(20, 80, bands), np.linspace(200, 150, bands))
    noise = np.random.default_rng(seed).normal(0, 5, level.shape)
    return (level + noise).clip(1, 254).astype(np.uint8)


def save_scene(path, pixels, **profile):
    return save_raster(path, pixels, **(GRID | profile))


def save_polygons(path, boxes, crs=CRS, **fields):
    shapes = [
        shapely.box(LEFT + 10 * a, TOP - 10 * d, LEFT + 10 * c, TOP - 10 * b)
        for a, b, c, d in boxes
    ]
    shapes = [shapely.geometry.shape(transform_geom(CRS, crs, shape)) for shape in shapes]
    columns = [np.array(v, object if isinstance(v[0], str) else None) for v in fields.values()]
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), columns, list(fields), geometry_type="Polygon", crs=crs
    )
    return path


def read_map(path):
    with rasterio.open(path) as raster:
        return raster.read(1)
