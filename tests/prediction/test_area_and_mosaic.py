import numpy as np
import pyogrio
import pytest
import rasterio
import shapely

import mmseg_mamba
from mmseg_mamba import InputError, Predictor
from mmseg_mamba.geo.grid import Grid
from mmseg_mamba.geo.source import SceneSource
from mmseg_mamba.geo.tracing import write_polygons

from ..deliveries import write
from ..scenes import GRID, PONDS, photo_of, save_polygons, save_scene, water_of

WATER = water_of(PONDS)
PHOTO = photo_of(WATER)


def moved(left, top, scale=1):
    return GRID["transform"] * rasterio.Affine.translation(left, top) * rasterio.Affine.scale(scale)


def polygons_in(path):
    meta, _, shapes, columns = pyogrio.raw.read(path)
    return shapely.from_wkb(shapes), dict(zip(meta["fields"], columns, strict=True))


@pytest.mark.parametrize("boxes", [[(100, 60, 150, 90), (190, 130, 215, 200)], [(2, 3, 9, 8)]])
@pytest.mark.parametrize("crs", [GRID["crs"], "EPSG:4326"])
def test_an_area_gets_the_whole_scenes_map_from_the_tiles_that_it_needs(
    trained_on_crops, tmp_path, monkeypatch, boxes, crs
):
    scene, model, options = (
        save_scene(tmp_path / "a.tif", PHOTO),
        trained_on_crops.model,
        {"tile": 32},
    )
    whole = mmseg_mamba.predict(model, scene, out=tmp_path / "whole", **options).results[0].read()
    read, decode = np.zeros_like(WATER), SceneSource._decode

    def watched(source, bands, window, shape):
        read[window] = True
        return decode(source, bands, window, shape)

    monkeypatch.setattr(SceneSource, "_decode", watched)
    aoi = save_polygons(tmp_path / "aoi.gpkg", boxes, crs)
    (result,) = mmseg_mamba.predict(
        model, scene, out=tmp_path / "out", aoi=aoi, overlay=True, **options
    ).results
    left, top = (round(at) for at in ~GRID["transform"] * (result.grid.transform * (0, 0)))
    found = np.full_like(whole, 255)
    found[top : top + result.grid.height, left : left + result.grid.width] = result.read()
    assert np.array_equal(found, np.where(water_of(boxes), whole, 255))
    assert read.mean() < 0.35 and result.grid.width < 120


def test_scenes_outside_the_area_are_named_and_all_of_them_is_an_error(per_pixel, tmp_path, capsys):
    save_scene(tmp_path / "in/near.tif", PHOTO)
    far = save_scene(tmp_path / "in/far.tif", PHOTO, transform=moved(900, 0))
    options = {
        "aoi": save_polygons(tmp_path / "aoi.shp", [(0, 0, 50, 50)]),
        "out": tmp_path / "out",
    }
    assert len(mmseg_mamba.predict(per_pixel, tmp_path / "in", **options).results) == 1
    assert "far.tif" in capsys.readouterr().out
    with pytest.raises(InputError, match="outside every scene"):
        mmseg_mamba.predict(per_pixel, far, **options)


def test_a_mosaic_takes_seen_ground_and_joins_polygons_across_edges(per_pixel, tmp_path):
    west, east = PHOTO[:, :170].copy(), PHOTO[:, 120:].copy()
    east[:, :50][50:] = 0
    west[:50, 120:] = 0
    save_scene(tmp_path / "in/a.tif", east, transform=moved(120, 0), nodata=0)
    save_scene(tmp_path / "in/b.tif", west, nodata=0)
    options = dict(mosaic=True, polygons=True, confidence=True, overlay=True, min_size=300)
    done = mmseg_mamba.predict(per_pixel, tmp_path / "in", out=tmp_path / "out", **options)
    assert np.array_equal(done.mosaic.read(), WATER)
    assert done.mosaic.grid.transform == GRID["transform"]
    _, columns = polygons_in(done.mosaic.files["polygons"])
    assert list(columns["pixels"]) == [21 * 17] * len(PONDS) and not columns["cut"].any()
    table = done.areas_file.read_text()
    assert (
        f"mosaic.tif,1,water,{WATER.sum()}," in table and f"total,1,water,{WATER.sum()}," in table
    )


def test_a_mosaic_is_on_the_finest_grid_and_not_of_the_whole_earth(per_pixel, tmp_path):
    coarse = save_scene(tmp_path / "a.tif", PHOTO[:40, :40], transform=moved(320, 0, 2))
    fine = save_scene(tmp_path / "b.tif", PHOTO)
    found = mmseg_mamba.predict(
        per_pixel, [coarse, fine], out=tmp_path / "out", mosaic=True
    ).mosaic.read()
    assert np.array_equal(found[:80, 320:], WATER[:40, :40].repeat(2, 0).repeat(2, 1))
    assert np.array_equal(found[:, :320], WATER) and (found[80:, 320:] == 255).all()
    far = save_scene(tmp_path / "c.tif", PHOTO, transform=moved(20_000, 90_000))
    with pytest.raises(InputError, match="too far apart"):
        mmseg_mamba.predict(per_pixel, [fine, far], out=tmp_path / "out", mosaic=True)


def test_smoothed_neighbours_leave_no_gap_and_do_not_overlap(tmp_path):
    rows, columns = np.mgrid[:90, :90]
    ids = (np.hypot(rows - 40, columns - 45) < 30) * 1 + (rows > 0.7 * columns + 9)
    path, grid = (
        write(tmp_path / "a.tif", ids.astype("uint8")[None], crs=None, transform=None),
        Grid(90, 90, rasterio.CRS.from_epsg(32633), GRID["transform"]),
    )
    corners = []
    for metres in 0, 20:
        write_polygons(path, tmp_path / f"{metres}.gpkg", grid, ["a", "b", "c"], metres)
        shapes, _ = polygons_in(tmp_path / f"{metres}.gpkg")
        assert shapely.area(shapes).sum() == pytest.approx(900**2) == shapely.union_all(shapes).area
        corners.append(shapely.get_num_coordinates(shapes).sum())
    assert corners[1] < corners[0] / 3


def test_simplify_needs_polygons(per_pixel, tmp_path):
    with pytest.raises(InputError, match="needs polygons"):
        mmseg_mamba.predict(per_pixel, "a.tif", out=tmp_path, simplify=5)


def test_a_band_first_array_is_told_so(per_pixel):
    with pytest.raises(InputError, match=r"bands first.*moveaxis"):
        Predictor(per_pixel)(PHOTO.transpose(2, 0, 1))
