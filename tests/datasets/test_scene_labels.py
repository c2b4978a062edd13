"""Labels in many files, odd geometries, and scenes that are placed by control points."""

import json

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from rasterio.control import GroundControlPoint

import mmseg_mamba
from mmseg_mamba import InputError
from mmseg_mamba.geo.grid import Grid

from ..deliveries import write
from ..scenes import CRS, GRID, PONDS, photo_of, save_polygons, water_of

WATER = water_of(PONDS).astype("uint8")
TWO_CLASSES = {"classes": ["land", "water"], "fully_labelled": True}


def labelled_water(maps, labels, **options):
    report = mmseg_mamba.score(maps, labels=labels, **(TWO_CLASSES | options))
    assert report["mIoU"] == 100
    return sum(report["confusion_matrix"][1])


def geojson(path, shapes, crs=CRS):
    placed = (shapely.affinity.affine_transform(s, GRID["transform"].to_shapely()) for s in shapes)
    features = [{"type": "Feature", "geometry": shapely.geometry.mapping(s)} for s in placed]
    named = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features} | named))
    return path


@pytest.mark.parametrize("given", ["folder", "files", "stem"])
@pytest.mark.parametrize("vector", [False, True])
def test_each_date_has_the_labels_that_bear_its_name(tmp_path, given, vector):
    dates, suffix = {"lake_1": PONDS[:9], "lake_10": PONDS[5:]}, ".gpkg" if vector else ".tif"
    (tmp_path / "labels").mkdir()
    for name, ponds in dates.items():
        water, path = (
            water_of(ponds).astype("uint8")[None],
            tmp_path / f"labels/{name}_water{suffix}",
        )
        write(tmp_path / f"maps/{name}.tif", water)
        save_polygons(path, ponds) if vector else write(path, water)
    labels = {
        "folder": tmp_path / "labels",
        "files": sorted((tmp_path / "labels").iterdir()),
        "stem": tmp_path / f"labels/{{stem}}_water{suffix}",
    }[given]
    assert labelled_water(tmp_path / "maps", labels) == sum(
        water_of(p).sum() for p in dates.values()
    )
    write(tmp_path / "maps/lake_2.tif", WATER[None])
    with pytest.raises(InputError, match="lake_2"):
        labelled_water(tmp_path / "maps", labels)


@pytest.mark.parametrize("vector", [False, True])
def test_other_label_files_count_where_they_lie(tmp_path, vector):
    (tmp_path / "labels").mkdir()
    for name, top, bottom in ("north", 0, 140), ("south", 100, 240):
        if vector:
            save_polygons(
                tmp_path / f"labels/{name}.shp", [p for p in PONDS if top <= p[1] < bottom]
            )
        else:
            moved = GRID["transform"] * rasterio.Affine.translation(0, top)
            write(tmp_path / f"labels/{name}.tif", WATER[None, top:bottom], transform=moved)
    assert (
        labelled_water(write(tmp_path / "map.tif", WATER[None]), tmp_path / "labels") == WATER.sum()
    )


@pytest.mark.parametrize("blank", [0, 255, -9999, np.nan, "mask"])
def test_other_takes_a_rasters_blank_ground_only_if_it_is_all_labelled(tmp_path, blank):
    values = np.where(WATER, 1, 1 if blank == "mask" else blank).astype("float32")[None]
    marking = {"mask": WATER > 0} if blank == "mask" else {"nodata": blank}
    labels, found = (
        write(tmp_path / "labels.tif", values, **marking),
        write(tmp_path / "map.tif", WATER[None]),
    )
    classes = {"land": "other", "water": 1}
    report = mmseg_mamba.score(found, labels=labels, classes=classes, fully_labelled=True)
    assert np.trace(report["confusion_matrix"]) == WATER.size
    with pytest.raises(InputError, match="--fully-labelled"):
        mmseg_mamba.score(found, labels=labels, classes=classes)


def test_invalid_polygons_keep_their_area_and_lines_in_collections_are_not_drawn(tmp_path):
    bow = shapely.Polygon([(40, 20), (120, 61), (120, 20), (40, 61)])
    boxes = [(5, 5, 25, 25), (150, 100, 190, 140), (170, 120, 210, 160)]
    lake, *overlapping = (shapely.box(*box) for box in boxes)
    collection = shapely.GeometryCollection([lake, shapely.LineString([(40, 140), (120, 190)])])
    x, y = np.meshgrid(np.arange(320) + 0.5, np.arange(240) + 0.5)
    truth = water_of(boxes) | (abs(x - 80) < 40) & (abs(y - 40.5) < abs(x - 80) * 41 / 80)
    labels = geojson(tmp_path / "a.geojson", [bow, collection, shapely.MultiPolygon(overlapping)])
    assert (
        labelled_water(write(tmp_path / "map.tif", truth.astype("uint8")[None]), labels)
        == truth.sum()
    )


def test_a_geojson_in_metres_with_no_crs_is_refused_for_that(tmp_path):
    labels = geojson(tmp_path / "a.geojson", [shapely.box(5, 5, 25, 25)], crs=None)
    with pytest.raises(InputError, match=r"a\.geojson are not degrees"):
        labelled_water(write(tmp_path / "map.tif", WATER[None]), labels)


def by_control_points():
    corners = [(row, column) for row in (0, 120, 240) for column in (0, 160, 320)]
    return {"gcps": [GroundControlPoint(r, c, *GRID["transform"] * (c, r)) for r, c in corners]}


def by_rpcs():
    """Linear ones, which number pixels by their centres."""
    x, y = np.meshgrid([0, 320], [0, 240])
    degrees = rasterio.warp.transform(CRS, "EPSG:4326", *GRID["transform"] * (x.ravel(), y.ravel()))
    (west, east), (south, north) = ((min(each), max(each)) for each in degrees)
    one, along, down = np.eye(20)[:3].tolist()
    return {"crs": None, "rpcs": rasterio.rpc.RPC(
        0, 1, (south + north) / 2, (south - north) / 2, one, down, 119.5, 120, (west + east) / 2,
        (east - west) / 2, one, along, 159.5, 160,
    )}  # fmt: skip


@pytest.mark.parametrize("placement", [by_control_points, by_rpcs])
def test_a_scene_with_no_transform_keeps_its_place(per_pixel, tmp_path, placement):
    pixels = photo_of(WATER > 0).transpose(2, 0, 1)
    scene = write(tmp_path / "scene.tif", pixels, transform=None, **placement())
    ponds = save_polygons(tmp_path / "ponds.gpkg", PONDS)
    mmseg_mamba.predict(per_pixel, scene, out=tmp_path / "out", polygons=True)
    traced = shapely.from_wkb(pyogrio.raw.read(tmp_path / "out/scene.gpkg")[2])
    crs = pyogrio.read_info(tmp_path / "out/scene.gpkg")["crs"]
    bounds = rasterio.warp.transform_bounds(crs, CRS, *shapely.total_bounds(traced))
    np.testing.assert_allclose(bounds, pyogrio.read_info(ponds)["total_bounds"], atol=2)
    for labels in ponds, write(tmp_path / "labels.tif", WATER[None]):
        assert labelled_water(tmp_path / "out/scene.tif", labels) == WATER.sum()

    mmseg_mamba.tile(scene, labels=ponds, size=64, out=tmp_path / "data", **TWO_CLASSES)
    with rasterio.open(scene) as raster:
        whole = Grid.of(raster)
    for tile in tmp_path.glob("data/*/*/*.tif"):
        top, left = map(int, tile.stem.split("_")[1:])
        with rasterio.open(tile) as raster:
            np.testing.assert_allclose(
                Grid.of(raster).to_world(3, 5), whole.to_world(left + 3, top + 5)
            )


def test_the_tiles_of_an_orthophoto_with_a_soft_edge_have_its_three_bands(tmp_path):
    inside = 115 - np.hypot(*(np.mgrid[:240, :320].T - [120, 160]).T * [[[1]], [[0.75]]])
    alpha = (np.clip(inside / 3, 0, 1) * 255).astype("uint8")
    scene = write(tmp_path / "a.tif", np.dstack([photo_of(WATER > 0), alpha]).transpose(2, 0, 1))
    labels = write(tmp_path / "labels.tif", WATER[None])
    counts = mmseg_mamba.tile(scene, labels=labels, size=32, out=tmp_path / "data")
    assert sum(sum(split["pixels"].values()) for split in counts.values()) <= (alpha > 0).sum()
    report = mmseg_mamba.check(tmp_path / "data", sheet=tmp_path / "sheet.png")
    assert (report["problems"], report["bands"]) == ([], 3)


@pytest.mark.parametrize("setting", ["", "nodata: none"])
def test_a_fill_is_left_out_of_the_statistics_and_pointed_out(tmp_path, setting):
    from mmseg_mamba.datasets.check.survey import band_statistics, survey
    from mmseg_mamba.datasets.folder import open_folder

    pixels = photo_of(WATER > 0).transpose(2, 0, 1) / np.float32(255)
    pixels[:, :, :12] = -9999
    write(tmp_path / "images/train/a.tif", pixels)
    write(tmp_path / "masks/train/a.tif", WATER[None])
    (tmp_path / "dataset.yaml").write_text(f"classes: {{land: 0, water: 1}}\n{setting}")
    found = survey(open_folder(tmp_path), ["train"])
    is_left_out = band_statistics(found.readings["train"]).std.max() < 1
    assert is_left_out == ("fill of -9999" in str(found.warnings)) == (not setting)
