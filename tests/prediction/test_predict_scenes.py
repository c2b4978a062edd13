import csv
import shutil

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio.control import GroundControlPoint

from mmseg_mamba import Predictor
from mmseg_mamba.inference import streaming

from ..geo.test_sieve import whole_mask_sieve
from ..helpers import refusal, run, save_raster, snapshot, visible_files
from ..scenes import (
    GRID,
    HECTARES_A_PIXEL,
    LEFT,
    PONDS,
    TOP,
    photo_of,
    read_map,
    save_scene,
    water_of,
)

WATER = water_of(PONDS)
PHOTO = photo_of(WATER)
SMALL_TILES = ["--tile", 64, "--stride", 48]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def scene(tmp_path):
    return save_scene(tmp_path / "a.tif", PHOTO)


@pytest.fixture
def predict(per_pixel, out):
    def mapped(path, *words, model=per_pixel):
        assert run("predict", model, path, "--out", out, *words) == 0
        return read_map(out / path.name)

    return mapped


def areas(out):
    with (out / "areas.csv").open(encoding="utf-8-sig", newline="") as file:
        return {(row["scene"], row["class"]): row for row in csv.DictReader(file)}


@pytest.mark.parametrize("size", [(1, 1), (300, 300), (513, 1025)])
def test_any_size_is_fully_covered_and_equal_to_the_untiled_result(predict, tmp_path, size):
    water = np.random.default_rng(0).random(size) < 0.3
    path = save_scene(tmp_path / "a.tif", photo_of(water))
    assert np.array_equal(predict(path, "--tile", 512, "--stride", 384), water)


def test_the_map_is_a_compressed_cog_with_colours_nodata_and_hectares(predict, scene, out, capsys):
    predict(scene, "--confidence", "--overlay")
    with rasterio.open(out / "a.tif") as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and raster.compression
        assert (raster.crs, raster.transform, raster.nodata) == (*GRID.values(), 255)
        assert raster.colormap(1)[1] == (0, 122, 255, 255)
    assert (read_map(out / "a_confidence.tif") == 100).all()
    assert Image.open(out / "a_overlay.png").size == (320, 240)
    hectares = WATER.sum() * HECTARES_A_PIXEL
    assert float(areas(out)["a.tif", "water"]["hectares"]) == pytest.approx(hectares)
    assert f"water {hectares:.4f} ha, nodata 0.0000 ha" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["zero", "-9999", "nan", "alpha", "internal mask"])
def test_a_nodata_wedge_is_255_and_spreads_nowhere(predict, trained_on_crops, tmp_path, out, kind):
    wedge, path = np.add(*np.indices(WATER.shape)) < 150, tmp_path / "a.tif"
    fills = {"zero": np.uint8(0), "-9999": np.int16(-9999), "nan": np.float32("nan")}
    pixels = np.where(wedge[..., None], fills.get(kind, np.uint8(20)), PHOTO)
    if kind == "alpha":
        pixels = np.dstack([pixels, ~wedge * np.uint8(255)])
    save_scene(path, pixels, nodata={"zero": 0, "-9999": -9999}.get(kind))
    if kind == "internal mask":
        with rasterio.open(path, "r+") as raster:
            raster.write_mask(~wedge)
    assert np.array_equal(predict(path, "--scale", 1, *SMALL_TILES), np.where(wedge, 255, WATER))
    assert int(areas(out)["a.tif", "nodata"]["pixels"]) == wedge.sum()
    found = predict(path, "--scale", 1, "--confidence", model=trained_on_crops.model)
    assert np.array_equal(found == 255, wedge) and (found == WATER)[~wedge].mean() > 0.9
    assert np.array_equal(read_map(out / "a_confidence.tif") == 255, wedge)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", (8, 6, LEFT, 6, -8, TOP)),
        ("EPSG:4326", (1e-4, 0, 15, 0, -1e-4, 45)),
        ("EPSG:2263", (30, 0, 984250, 0, -30, 200000)),
        ("EPSG:3857", (10, 0, 0, 0, -10, 8e6)),
        (None, (10, 0, LEFT, 0, -10, TOP)),
    ],
)
def test_the_same_grid_comes_out(predict, tmp_path, out, crs, transform):
    path = save_raster(tmp_path / "a.tif", PHOTO, crs=crs, transform=rasterio.Affine(*transform))
    predict(path, "--polygons")
    with rasterio.open(path) as given, rasterio.open(out / "a.tif") as made:
        assert (made.crs, made.transform) == (given.crs, given.transform)
    row, (*_, hectares, _) = areas(out)["a.tif", "water"], pyogrio.raw.read(out / "a.gpkg")[3]
    if crs is None:
        assert (row["hectares"], row["note"]) == ("", "it has no CRS") and np.isnan(hectares).all()
    else:
        assert hectares.sum() == pytest.approx(float(row["hectares"]), rel=1e-5)


def test_control_points_are_kept(predict, tmp_path, out):
    points = [GroundControlPoint(r, c, LEFT + c, TOP - r) for r, c in ((0, 0), (9, 0), (0, 9))]
    predict(save_raster(tmp_path / "a.tif", PHOTO, gcps=points, crs=GRID["crs"]))
    with rasterio.open(out / "a.tif") as made:
        assert [point.x for point in made.gcps[0]] == [point.x for point in points]


def test_a_network_gives_one_map_through_predict_and_predictor(predict, trained_on_crops, scene):
    found, predictor = (
        predict(scene, model=trained_on_crops.model),
        Predictor(trained_on_crops.model),
    )
    assert np.array_equal(predictor(scene), found) and np.array_equal(predictor(PHOTO), found)


def test_a_model_of_resized_pictures_sees_a_large_scene_in_pieces(
    predict, trained, scene, tmp_path
):
    assert (predict(scene, model=trained.model) == WATER).mean() > 0.93
    small = save_scene(tmp_path / "b.tif", PHOTO[:50, :60])
    assert np.array_equal(
        predict(small, model=trained.model), Predictor(trained.model)(PHOTO[:50, :60])
    )


def test_a_lake_across_tiles_is_one_polygon_and_cut_ones_are_marked(predict, tmp_path, out):
    water = water_of([(30, 30, 1300, 150), (0, 200, 9, 209), (100, 190, 110, 200)], (240, 1400))
    water[60:70, 60:70] = False
    pixels = photo_of(water)
    pixels[200:, 105:] = 0
    predict(save_scene(tmp_path / "a.tif", pixels, nodata=0), "--polygons", *SMALL_TILES)
    _, _, shapes, (_, names, pixels, hectares, cut) = pyogrio.raw.read(out / "a.gpkg")
    order = np.argsort(pixels)
    assert pixels[order].tolist() == [81, 100, 1270 * 120 - 100] and set(names) == {"water"}
    assert cut[order].tolist() == [True, True, False]
    assert hectares == pytest.approx(pixels * HECTARES_A_PIXEL, rel=1e-5)
    lake = shapely.from_wkb(shapes[order[-1]])
    assert len(lake.interiors) == 1 and lake.bounds == (
        LEFT + 300,
        TOP - 1500,
        LEFT + 13000,
        TOP - 300,
    )


def test_clean_up_is_that_of_the_whole_mask(predict, tmp_path):
    water = water_of([(0, 0, 20, 600)], (600, 40)) ^ (
        np.random.default_rng(0).random((600, 40)) < 0.3
    )
    pixels = photo_of(water)
    pixels[100:102, 10:12] = 0
    raw = np.where(pixels.any(2), water, 255).astype(np.uint8)
    found = predict(
        save_scene(tmp_path / "a.tif", pixels, nodata=0), "--min-size", 10, *SMALL_TILES
    )
    assert np.array_equal(found, whole_mask_sieve(raw, 10)) and (found == 255).sum() == 4


def test_nine_pixels_go_and_ten_stay_across_a_border(predict, tmp_path):
    kept, speck, hole = (
        [(60, 47, 65, 49), (100, 100, 200, 200)],
        (62, 94, 65, 97),
        (143, 143, 146, 146),
    )
    water = water_of([*kept, speck]) ^ water_of([hole])
    found = predict(save_scene(tmp_path / "a.tif", photo_of(water)), "--min-size", 10, *SMALL_TILES)
    assert np.array_equal(found, water_of(kept))


def test_other_bands_or_values_name_the_option_that_maps_them(
    predict, per_pixel, tmp_path, out, capsys
):
    pixels = np.dstack([PHOTO[..., ::-1], PHOTO[..., :2]]) * np.uint16(40) + 1000
    path = save_scene(tmp_path / "a.tif", pixels)
    words = ["predict", per_pixel, path, "--out", out]
    assert "5 band(s), not 3. Choose some with --bands" in refusal(capsys, *words)
    message = refusal(capsys, *words, "--bands", 3, 2, 1)
    assert all(part in message for part in ("16-bit", "8-bit", "--scale"))
    assert np.array_equal(
        predict(path, "--bands", 3, 2, 1, "--scale", 0.025, "--offset", -25), WATER
    )
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "warning"),
    [
        (["--offset", 0, -120, 0], "band 2 averages"),
        (["--bands", 3, 2, 1], "bands 3 and 1 look swapped"),
    ],
)
def test_unlike_statistics_name_the_band(predict, scene, capsys, words, warning):
    predict(scene, *words)
    assert warning in capsys.readouterr().err


def test_a_cloud_mask_on_another_grid(predict, scene, tmp_path):
    kinds = np.full((120, 160), 4, np.uint8)
    kinds[:10] = 9
    save_scene(tmp_path / "a_scl.tif", kinds, transform=rasterio.Affine(20, 0, LEFT, 0, -20, TOP))
    found = predict(scene, "--cloud-mask", tmp_path / "{stem}_scl.tif", "--cloud-values", 8, 9)
    assert (found[:20] == 255).all() and np.array_equal(found[20:], WATER[20:])


@pytest.mark.parametrize(
    ("option", "needed"), [("--cloud-values", "--cloud-mask"), ("--workers", "--ray local")]
)
def test_an_option_that_would_do_nothing_is_refused(option, needed, capsys, tmp_path):
    assert needed in refusal(capsys, "predict", "model.pth", "a.tif", "--out", tmp_path, option, 2)


def test_resampling_runs_at_the_models_resolution(predict, tmp_path, capsys, monkeypatch):
    fine = PHOTO.repeat(2, 0).repeat(2, 1)
    path = save_scene(tmp_path / "a.tif", fine, transform=rasterio.Affine(5, 0, LEFT, 0, -5, TOP))
    predict(path)
    assert "its pixels are 5 m, and the model's 10 m; see --resample" in capsys.readouterr().err
    sizes, run_batch = set(), streaming._batch_logits
    monkeypatch.setattr(
        streaming, "_batch_logits", lambda *a: sizes.add(a[1].network_size) or run_batch(*a)
    )
    assert (predict(path, "--resample") == WATER.repeat(2, 0).repeat(2, 1)).mean() > 0.999
    assert sizes == {(240, 320)}


def test_a_map_is_skipped_only_if_input_model_and_options_match(
    per_pixel, trained, tmp_path, out, capsys
):
    for year in 2020, 2024:
        save_scene(tmp_path / f"{year}/scene.tif", PHOTO)
    model = shutil.copy(per_pixel, tmp_path / "model.pth")

    def written(*words):
        assert run("predict", model, tmp_path / "20*/*.tif", "--out", out, *words) == 0
        return int(capsys.readouterr().out.partition("Wrote ")[2].split()[0])

    assert (written(), written()) == (2, 0)
    save_scene(tmp_path / "2024/scene.tif", PHOTO[::-1])
    assert (written(), written("--polygons"), written(), written("--min-size", 3)) == (1, 2, 0, 2)
    shutil.copy(trained.model, model)
    assert written("--min-size", 3) == 2
    assert {scene for scene, _ in areas(out)} == {"2020/scene.tif", "2024/scene.tif", "total"}


def test_the_table_keeps_earlier_maps_and_names_stay_text(predict, scene, tmp_path, out):
    predict(scene)
    predict(save_scene(tmp_path / "=1+1, 湖.tif", PHOTO))
    assert {scene for scene, _ in areas(out)} == {"a.tif", "'=1+1, 湖.tif", "total"}


def test_a_cut_off_scene_is_reported_and_the_rest_go_on(per_pixel, scene, tmp_path, out, capsys):
    (tmp_path / "0.tif").write_bytes(scene.read_bytes()[:100_000])
    assert "0.tif" in refusal(capsys, "predict", per_pixel, tmp_path, "--out", out)
    assert visible_files(out) == {"a.tif", "areas.csv"}


def test_an_interruption_leaves_nothing_that_looks_finished(
    predict, per_pixel, scene, out, monkeypatch
):
    blocks = streaming.mask_blocks

    def interrupted(*arguments):
        yield next(blocks(*arguments))
        assert not visible_files(out)  # as a kill would leave it
        shutil.copytree(next(out.glob(".*.scratch")), out / ".a.12345678.scratch")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("mmseg_mamba.inference.scene.mask_blocks", interrupted)
        assert run("predict", per_pixel, scene, "--out", out, *SMALL_TILES) == 130
    assert np.array_equal(predict(scene), WATER) and not list(out.glob(".*.scratch"))


@pytest.mark.parametrize("limit", [20_000, 100_000])
def test_a_full_disk_keeps_the_earlier_map(predict, per_pixel, tmp_path, out, capsys, limit):
    resource = pytest.importorskip("resource")
    path = save_scene(tmp_path / "a.tif", np.tile(PHOTO, (2, 1, 1)))
    predict(path)
    before, limits = snapshot(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        status = run("predict", per_pixel, path, "--out", out, "--min-size", 2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and "error: " in capsys.readouterr().err and snapshot(out) == before


def test_a_copy_that_fails_silently_is_noticed(per_pixel, scene, out, capsys, monkeypatch):
    monkeypatch.setattr(
        "rasterio.shutil.copy", lambda _, to, **k: save_raster(to, PHOTO[..., 0] * 0)
    )
    assert "disk full" in refusal(capsys, "predict", per_pixel, scene, "--out", out)
    assert not visible_files(out)


def test_the_input_is_never_the_output(per_pixel, scene, tmp_path, capsys):
    before = snapshot(tmp_path)
    assert "holds the input" in refusal(capsys, "predict", per_pixel, scene, "--out", tmp_path)
    assert snapshot(tmp_path) == before


def test_real_scenes(real_data, predict):
    for name in (
        "landsat7_bahamas_rgb_nodata",
        "aerial_rgb_internal_mask",
        "rgb_jpeg_ycbcr_webmercator",
    ):
        path = real_data / f"scenes/{name}.tif"
        with rasterio.open(path) as raster:
            assert np.array_equal(predict(path) == 255, raster.dataset_mask() == 0)


def test_a_rerun_leaves_no_polygons_of_the_earlier_map(predict, scene, out):
    predict(scene, "--polygons")
    assert pyogrio.read_info(out / "a.gpkg")["features"] > 1
    assert not predict(scene, "--min-size", WATER.size // 2).any()
    assert pyogrio.read_info(out / "a.gpkg")["features"] == 0


def test_bands_whose_names_are_in_order_are_not_called_swapped(predict, tmp_path, capsys):
    scene = save_scene(tmp_path / "a.tif", PHOTO[..., ::-1])
    predict(scene)
    assert "look swapped" in capsys.readouterr().err
    with rasterio.open(scene, "r+") as raster:
        raster.descriptions = "red", "green", "blue"
    predict(scene)
    assert "look swapped" not in capsys.readouterr().err
