import itertools
import json

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.vrt import WarpedVRT

from mmseg_mamba.datasets.check.survey import survey
from mmseg_mamba.datasets.folder import open_folder

from ..helpers import refusal, run, snapshot
from ..scenes import (
    GRID,
    HECTARES_A_PIXEL,
    LEFT,
    PONDS,
    TOP,
    photo_of,
    read_map,
    save_polygons,
    save_scene,
    water_of,
)

WATER = water_of(PONDS)
SPLITS = ["train", "val", "test"]


@pytest.fixture
def command(tmp_path):
    scene = save_scene(tmp_path / "a.tif", photo_of(WATER))
    return ["tile", scene, "--size", 32, "--out", tmp_path / "data"]


def mosaic(data):
    """The tiles' labels, put back on the scene's grid; 254 where there is no tile."""
    labels = np.full(WATER.shape, 254, np.uint8)
    for path in data.glob("masks/*/*.tif"):
        with rasterio.open(path) as tile:
            top, left = round((TOP - tile.bounds.top) / 10), round((tile.bounds.left - LEFT) / 10)
            labels[top : top + tile.height, left : left + tile.width] = tile.read(1)
    return labels


def assert_tiles_show(data, expected):
    labels = mosaic(data)
    assert np.array_equal(labels[labels != 254], expected[labels != 254])
    assert (labels != 254)[expected != 255].mean() > 0.7


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", GRID["crs"]), ("a.shp", "EPSG:3857"), ("a.geojson", "EPSG:4326")]
)
def test_polygons_in_any_format_and_crs(command, tmp_path, name, crs):
    assert (
        run(*command, "--labels", save_polygons(tmp_path / name, PONDS, crs), "--fully-labelled")
        == 0
    )
    assert_tiles_show(tmp_path / "data", WATER)
    found = survey(open_folder(tmp_path / "data"), SPLITS)
    pixels = np.array([found.class_pixels(split) for split in SPLITS])
    assert pixels / pixels.sum(0) == pytest.approx(np.repeat([[0.6], [0.2], [0.2]], 2, 1), abs=0.06)


@pytest.mark.parametrize("values", [("2", "7"), (2, 7), (2.0, 7.0)])
def test_a_class_field_with_small_polygons_on_top(command, tmp_path, values):
    boxes, kinds = [*PONDS, (0, 0, 200, 240)], [values[0]] * len(PONDS) + [values[1]]
    labels = ["--labels", save_polygons(tmp_path / "a.gpkg", boxes, kind=kinds), "--field", "kind"]
    assert run(*command, *labels, "--classes", "land=7", "water=2") == 0
    assert_tiles_show(tmp_path / "data", np.where(WATER, 1, np.where(water_of(boxes), 0, 255)))


def test_outside_the_labelled_area_is_ignored_not_land(command, tmp_path, capsys):
    labels = ["--labels", save_polygons(tmp_path / "a.gpkg", PONDS[:15])]
    assert "--aoi, or say --fully-labelled" in refusal(capsys, *command, *labels)
    area = [(0, 0, 150, 240)]
    assert (
        run(*command, *labels, "--aoi", save_polygons(tmp_path / "aoi.gpkg", area, "EPSG:4326"))
        == 0
    )
    assert_tiles_show(tmp_path / "data", np.where(water_of(area), WATER, 255))


def test_a_label_raster_off_the_grid_by_rounding_and_covering_a_part(command, tmp_path):
    moved = rasterio.Affine(10 + 1e-9, 0, LEFT + 400 - 1e-6, 0, -10, TOP + 1e-6)
    labels = save_scene(tmp_path / "b.tif", WATER[:, 40:] * np.uint8(255), transform=moved)
    assert run(*command, "--labels", labels) == 0
    assert_tiles_show(tmp_path / "data", np.where(np.arange(320) < 40, 255, WATER))


def test_a_label_raster_in_another_crs(command, tmp_path):
    finer = rasterio.Affine(2, 0, LEFT, 0, -2, TOP)
    fine = save_scene(
        tmp_path / "f.tif",
        np.kron(WATER + 1, np.ones((5, 5))).astype("uint8"),
        transform=finer,
        nodata=0,
    )
    with rasterio.open(fine) as raster, WarpedVRT(raster, crs="EPSG:4326") as warped:
        labels = save_scene(
            tmp_path / "b.tif", warped.read(1), crs=warped.crs, transform=warped.transform, nodata=0
        )
    assert run(*command, "--labels", labels, "--classes", "land=1", "water=2") == 0
    assert_tiles_show(tmp_path / "data", WATER)


def test_no_tile_touches_one_of_another_split_even_from_another_date(command, tmp_path):
    shifted = rasterio.Affine(10, 0, LEFT + 130, 0, -10, TOP - 70)
    later = save_scene(
        tmp_path / "later/a.tif", photo_of(WATER[7:, 13:], seed=1), transform=shifted
    )
    labels = save_polygons(tmp_path / "a.gpkg", PONDS)
    assert run(*command[:2], later, *command[2:], "--labels", labels, "--fully-labelled") == 0
    ground = {split: [] for split in SPLITS}
    for path in tmp_path.glob("data/images/*/*.tif"):
        with rasterio.open(path) as tile:
            ground[path.parent.name].append(shapely.box(*tile.bounds))
    assert {path.name[:2] for path in tmp_path.glob("data/images/val/*")} == {"1_", "2_"}
    for one, other in itertools.combinations(map(shapely.union_all, ground.values()), 2):
        assert one.distance(other) >= 40


def test_nodata_stays_nodata(command, tmp_path):
    pixels = photo_of(WATER, bands=6).astype(np.int16)
    pixels[:50] = -9999
    save_scene(command[1], pixels, nodata=-9999)
    assert (
        run(*command, "--labels", save_polygons(tmp_path / "a.gpkg", PONDS), "--fully-labelled")
        == 0
    )
    assert_tiles_show(tmp_path / "data", np.where(pixels[..., 0] < 0, 255, WATER))
    assert survey(open_folder(tmp_path / "data"), SPLITS).band_count == 6


def test_mistakes_write_nothing(command, tmp_path, capsys):
    ponds = save_polygons(tmp_path / "a.gpkg", PONDS, kind=["lake", "bog"] * 15)
    one, far = (save_polygons(tmp_path / f"{x}.gpkg", [(x, 5, x + 9, 9)]) for x in (5, 5000))
    before = snapshot(tmp_path)
    for cause, words in {
        "no field 'type'; it has ['kind']": [ponds, "--field", "type"],
        "['bog'], which no class claims": [ponds, "--field", "kind", "--classes", "a=x", "b=lake"],
        "Without --field": [ponds, "--classes", "land=0", "water=1"],
        "smaller --size": [one],
        "Check that they overlap": [far],
        "no label file": [tmp_path / "nowhere.shp"],
        "is not empty": [ponds, "--out", tmp_path],
    }.items():
        assert cause in refusal(capsys, *command, "--fully-labelled", "--labels", *words)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("vector", [True, False])
def test_score_within_the_labelled_area(per_pixel, tmp_path, capsys, vector):
    pixels = photo_of(water_of([(10, 10, 30, 20), (200, 10, 220, 20)]))
    pixels[-1] = 0
    scene, out = save_scene(tmp_path / "a.tif", pixels, nodata=0), tmp_path / "out"
    assert run("predict", per_pixel, scene, "--out", out, "--confidence") == 0
    truth, area = [(15, 10, 40, 20)], [(0, 0, 100, 240)]
    labels = save_scene(tmp_path / "b.tif", water_of(truth)[:, :100].astype(np.uint8))
    words = ["score", out, "--labels", labels]
    if vector:
        words[-1] = save_polygons(tmp_path / "b.gpkg", truth, "EPSG:4326")
        words += ["--aoi", save_polygons(tmp_path / "aoi.gpkg", area)]
    assert run(*words) == 0
    assert "100 labelled pixels are nodata" in capsys.readouterr().out
    assert run(*words, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["confusion_matrix"] == [[23900 - 300, 50], [100, 150]]
    assert found["classes"]["water"]["IoU"] == 50
    expected = [250 * HECTARES_A_PIXEL, 200 * HECTARES_A_PIXEL, -50 * HECTARES_A_PIXEL, -20]
    assert list(found["areas"]["water"].values()) == pytest.approx(expected)


def test_score_matches_classes_by_name(per_pixel, tmp_path, capsys):
    assert run("predict", per_pixel, per_pixel.parent / "scene.tif", "--out", tmp_path) == 0
    labels = save_scene(tmp_path / "b.tif", read_map(tmp_path / "scene.tif") + 5)
    words = ["score", tmp_path / "scene.tif", "--labels", labels, "--classes"]
    assert "has the classes" in refusal(capsys, *words, "ice=6", "land=5")
    assert run(*words, "water=6", "land=5") == 0
    assert "mIoU 100.00" in capsys.readouterr().out


def test_a_class_that_matches_nothing_is_pointed_out(command, per_pixel, tmp_path, capsys):
    labels = ["--labels", save_scene(tmp_path / "b.tif", WATER.astype(np.uint8)), "--classes"]
    assert run(*command, *labels, "land=0", "water=1", "road=33") == 0
    assert "No pixel is labelled 'road'" in capsys.readouterr().out
    assert run("predict", per_pixel, command[1], "--out", tmp_path / "out") == 0
    assert run("score", tmp_path / "out", *labels, "land=other", "water=7") == 0
    assert "No pixel is labelled ['water']" in capsys.readouterr().out


def test_tiles_can_go_into_the_current_folder(command, tmp_path, monkeypatch):
    labels = save_scene(tmp_path / "b.tif", WATER.astype(np.uint8))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert run(*command[:-1], ".", "--labels", labels) == 0
    assert_tiles_show(tmp_path / "here", WATER)


def test_mistyped_numbers_are_named(command, tmp_path, capsys):
    labels = ["--labels", save_scene(tmp_path / "b.tif", WATER.astype(np.uint8))]
    assert "--ignore cloud" in refusal(capsys, *command, *labels, "--ignore", "cloud")
    assert "--split" in refusal(capsys, *command, *labels, "--split", 6, "nan", 2)


@pytest.mark.parametrize("tag", ["land,water", "2", '{"0": "land"}'])
def test_another_programs_classes_tag_is_passed_over(tmp_path, capsys, tag):
    made, labels = (save_scene(tmp_path / n, WATER.astype(np.uint8)) for n in ("a.tif", "b.tif"))
    with rasterio.open(made, "r+") as raster:
        raster.update_tags(classes=tag)
    assert run("score", made, "--labels", labels) == 0
    assert "mIoU 100.00" in capsys.readouterr().out


def test_its_own_split_is_not_called_a_leak(real_data, tmp_path):
    scene, labels = (real_data / f"scenes/s2_lake_{name}.tif" for name in ("6band", "label"))
    assert run("tile", scene, "--labels", labels, "--size", 64, "--out", tmp_path / "data") == 0
    assert not survey(open_folder(tmp_path / "data"), SPLITS).warnings
