import math

import numpy as np
import pytest
from rasterio import Affine
from rasterio.crs import CRS

from mmseg_mamba.geo.grid import Grid
from mmseg_mamba.geo.maps import class_totals

EARTH = 510_065_621.724e6  # square metres of the WGS 84 ellipsoid
TURN = math.radians(30)
COS, SIN = 10 * math.cos(TURN), 10 * math.sin(TURN)
# Web Mercator at 60 degrees: the spherical cos^2, times the ellipsoid's radii of curvature there.
E2 = 6.69437999014e-3
MERCATOR = 100 * 0.25 * (1 - E2) / (1 - E2 * 0.75) ** 2


def area(grid):
    ids = np.zeros((grid.height, grid.width), np.uint8)
    return class_totals(ids, grid, (slice(0, grid.height), slice(0, grid.width)))[1, 0]


@pytest.mark.parametrize(
    ("crs", "transform", "pixel"),
    [
        ("EPSG:32633", (10, 0, 500000, 0, -10, 5e6), 100 / 0.9996**2),
        ("EPSG:32633", (COS, SIN, 500000, SIN, -COS, 5e6), 100 / 0.9996**2),
        ("EPSG:2263", (10, 0, 984250, 0, -10, 200000), 100 * (1200 / 3937) ** 2),
        ("EPSG:3857", (10, 0, 0, 0, -10, 8399737.89 + 50), MERCATOR),
        ("EPSG:3832", (10, 0, 3339584.72 - 50, 0, -10, 50), 100),  # across the date line
    ],
    ids=["utm", "rotated", "feet", "web mercator", "date line"],
)
def test_ground_area(crs, transform, pixel):
    grid = Grid(10, 10, CRS.from_string(crs), Affine(*transform))
    assert area(grid) == pytest.approx(100 * pixel, rel=2e-5)
    assert grid.pixel_size() == pytest.approx(pixel**0.5, rel=2e-5)


def test_degrees_add_up_to_the_earth():
    world = Grid(360, 720, CRS.from_epsg(4326), Affine(0.5, 0, -180, 0, -0.5, 90))
    assert area(world) == pytest.approx(EARTH, rel=2e-5)


@pytest.mark.parametrize(
    ("crs", "reason"),
    [
        (None, "no CRS"),
        (CRS.from_wkt('LOCAL_CS["site",UNIT["metre",1]]'), "not tied"),
        (CRS.from_epsg(4326), "do not fit"),
    ],
)
def test_no_area_comes_with_its_reason(crs, reason):
    grid = Grid(10, 10, crs, Affine(10, 0, 500000, 0, -10, 5e6))
    assert reason in grid.why_no_area and grid.pixel_size() is None
