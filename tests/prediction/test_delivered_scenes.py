"""The same ground gives the same map, however it arrives."""

import csv
import http.server
import threading
import warnings

import numpy as np
import pytest
import rasterio
import torch
from PIL import Image

import mmseg_mamba
from mmseg_mamba import InputError, InputWarning, Predictor
from mmseg_mamba.io.checkpoints import load_safely

from .. import deliveries
from ..deliveries import BANDS, SIZE, encoded, ground, write
from ..helpers import run
from ..scenes import GRID, HECTARES_A_PIXEL, PONDS, photo_of, read_map, water_of

VALUES, WATER = ground(1)
GAP = np.zeros(SIZE, bool)
GAP[:, :12] = True
EXPECTED = np.where(GAP, 255, WATER)
FOREST = {"model.decode_head.trees": 3}


def fit(root, scenes, **options):
    pytest.importorskip("sklearn")
    labels = write(root / "labels.tif", WATER.astype("uint8")[None])
    mmseg_mamba.tile(
        scenes, labels=labels, classes=["land", "water"], size=16, out=root / "data", **options
    )
    return mmseg_mamba.train(
        "quick/random-forest", data=root / "data", work_dir=root / "run", cfg_options=FOREST
    ).model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained on named bands with no tags."""
    root = tmp_path_factory.mktemp("named")
    return fit(root, write(root / "scene.tif", encoded(ground()[0], "signed"), BANDS))


@pytest.fixture
def predict(model, tmp_path):
    def map_of(scene, model=model, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            (result,) = mmseg_mamba.predict(model, scene, out=tmp_path / "out", **options).results
        map_of.warnings = [str(each.message) for each in caught if each.category is InputWarning]
        return read_map(result.files["map"])

    return map_of


@pytest.mark.parametrize("seed", range(40))
def test_any_stack_gives_the_one_map(predict, tmp_path, seed):
    scene = deliveries.as_stack(tmp_path, VALUES, GAP, np.random.default_rng(seed))
    assert np.array_equal(predict(scene), EXPECTED)
    assert all("a fill of" in warning for warning in predict.warnings)


@pytest.mark.parametrize("deliver", deliveries.PRODUCTS)
def test_a_products_folder_is_one_scene_with_its_scaling_and_clouds(
    predict, model, tmp_path, deliver
):
    product = deliver(tmp_path / "in", VALUES, GAP)
    assert np.array_equal(predict(product, overlay=True), EXPECTED) and not predict.warnings
    with rasterio.open(tmp_path / "out" / f"{product.name.removesuffix('.SAFE')}.tif") as raster:
        assert (raster.crs, raster.transform) == (GRID["crs"], GRID["transform"])
    assert np.array_equal(predict(tmp_path / "in"), EXPECTED)
    assert np.array_equal(Predictor(model)(product), EXPECTED)


@pytest.mark.parametrize("encoding", ["signed", "landsat"])
@pytest.mark.parametrize("way", ["rasterio", "plain", "masked", "mask_and_scale", "dataset"])
def test_an_open_dataset_or_data_array_is_read_as_its_file(model, tmp_path, encoding, way):
    stored = encoded(VALUES, encoding)[::-1] * ~GAP
    scene, predictor = (
        write(tmp_path / "a.tif", stored, BANDS[::-1], encoding, nodata=0),
        Predictor(model),
    )
    if way == "rasterio":
        opened = rasterio.open(scene)
    else:
        options = {way: True} if "mask" in way else {}
        opened = pytest.importorskip("rioxarray").open_rasterio(scene, **options)
    with opened:
        if way == "masked":
            opened = (
                opened.sel(band=[2, 1, 3, 4, 6, 5]).transpose("y", "x", "band").expand_dims("time")
            )
        elif way == "dataset":
            opened = opened.assign_coords(band=BANDS[::-1]).to_dataset("band")
        assert np.array_equal(predictor(opened), EXPECTED)


def test_products_that_share_a_folder_are_apart(model, tmp_path):
    for name, values in ("june", VALUES), ("july", VALUES[:, ::-1]):
        for band, pixels in zip(BANDS, encoded(values, "counts"), strict=True):
            write(tmp_path / f"in/{name}_{band}.tif", pixels[None])
    mmseg_mamba.predict(model, tmp_path / "in", out=tmp_path / "out")
    assert np.array_equal(read_map(tmp_path / "out/june.tif"), WATER)
    assert np.array_equal(read_map(tmp_path / "out/july.tif"), WATER[::-1])
    with pytest.raises(InputError, match="give their folder"):
        Predictor(model)(tmp_path / "in/june_B2.tif")


def test_a_model_of_tagged_products_reads_counts_and_reflectance(predict, tmp_path):
    scenes = [deliver(tmp_path, ground()[0], GAP) for deliver in deliveries.PRODUCTS[:2]]
    tagged = fit(tmp_path, scenes, bands=["swir1", "nir", "green"])
    stored = load_safely(tagged)["meta"]["input"]
    assert stored["band_count"] == 3 and 700 < stored["band_means"][0] < 1250
    scores = mmseg_mamba.test(checkpoint=tagged, data=tmp_path / "data")
    assert scores["mIoU"] == 100
    for name, values in {"a": VALUES.astype("uint16"), "b": VALUES / 1e4, "c": VALUES}.items():
        assert np.array_equal(
            predict(write(tmp_path / f"{name}.tif", values, BANDS), tagged), WATER
        )


def test_a_model_of_reflectance_reads_tagged_counts(predict, tmp_path):
    floats = fit(tmp_path, write(tmp_path / "scene.tif", (ground()[0] / 1e4).astype("float32")))
    scene = write(tmp_path / "a.tif", encoded(VALUES, "landsat"), encoding="landsat")
    assert np.array_equal(predict(scene, floats), WATER)


def test_a_network_trains_on_files_that_differ_in_order_and_encoding(tiny_config, tmp_path):
    for seed in range(4):
        split = "val" if seed else "train"
        values = ground(seed)[0] + np.arange(6)[:, None, None] * 500
        order, encoding = np.roll(np.arange(6), seed), list(deliveries.ENCODINGS)[seed + 1]
        names = [BANDS[index] for index in order]
        write(
            tmp_path / f"images/{split}/{seed}.tif",
            encoded(values, encoding)[order],
            names,
            encoding,
        )
        write(tmp_path / f"masks/{split}/{seed}.tif", WATER.astype("uint8")[None])
    (tmp_path / "dataset.yaml").write_text("classes: {land: 0, water: 1}\nbands: [red, B11]")
    trained = mmseg_mamba.train(tiny_config, data=tmp_path, work_dir=tmp_path / "run")
    dataset = mmseg_mamba.config.load.load_config(trained.config).val_dataloader.dataset
    for sample in mmseg_mamba.datasets.FolderDataset(
        **{k: v for k, v in dataset.items() if k != "type"}
    ):
        np.testing.assert_allclose(sample["inputs"].amax((1, 2)), [2400, 3250], atol=100)


def test_a_missing_band_is_named_and_bands_can_be_chosen(predict, tmp_path):
    scene = write(tmp_path / "a.tif", VALUES.astype("uint16"), [*BANDS[:3], "B5", "B11", "B12"])
    with pytest.raises(InputError, match=r"a\.tif lacks the band\(s\) B8 \(nir\); it has B2"):
        predict(scene)
    assert np.array_equal(predict(scene, bands=["blue", "B03", 3, "B5", "swir1", "6"]), WATER)
    with pytest.raises(InputError, match="no names"):
        predict(write(tmp_path / "b.tif", VALUES.astype("uint16")), bands=BANDS)


def test_the_users_scale_takes_the_place_of_the_tags(predict, tmp_path):
    scene = write(tmp_path / "a.tif", encoded(VALUES, "offset"), BANDS, "reflectance")
    assert np.array_equal(predict(scene, offset=-1000), WATER)
    wrongly_tagged = write(tmp_path / "b.tif", encoded(VALUES, "counts"), BANDS, "offset")
    predict(wrongly_tagged)
    assert "--scale 1 reads them" in predict.warnings[-1]


@pytest.mark.parametrize(
    ("encoding", "advice"),
    [("reflectance", "--offset -1000"), ("landsat", "--scale 0.275 --offset -2000")],
)
def test_a_format_1_model_reads_stored_values_by_position(
    predict, model, tmp_path, encoding, advice
):
    checkpoint = load_safely(model)
    checkpoint["meta"]["format_version"] = 1
    for key in "band_names", "sensor", "obeys_tags", "band_units", "held_out":
        del checkpoint["meta"]["input"][key]
    torch.save(checkpoint, old := tmp_path / "old.pth")
    scene = write(tmp_path / "a.tif", encoded(VALUES, encoding), BANDS[::-1], encoding)
    assert not predict(scene, old).any()
    assert any(warning.endswith(f"give {advice}.") for warning in predict.warnings)
    assert run("predict", old, scene, "--out", tmp_path / "advised", *advice.split()) == 0
    assert np.array_equal(read_map(tmp_path / "advised/a.tif"), WATER)


def test_a_fill_is_said_and_nodata_overrides_it(predict, tmp_path):
    scene = write(tmp_path / "a.tif", (VALUES * ~GAP).astype("uint16"), BANDS)
    assert np.array_equal(predict(scene), EXPECTED) and "a fill of 0" in predict.warnings[0]
    assert predict(scene, nodata="none").max() == 1
    scene = write(tmp_path / "b.tif", np.where(GAP, 7, VALUES).astype("uint16"), BANDS)
    assert np.array_equal(predict(scene, nodata=7), EXPECTED)


@pytest.mark.parametrize("side", [1, 7])
@pytest.mark.parametrize("nodata", [0, None])
def test_a_dark_lake_in_8_bits_is_kept_beside_a_black_collar(
    predict, per_pixel, tmp_path, nodata, side
):
    water = water_of(PONDS[8:12]).repeat(side, 0)
    pixels, collar = photo_of(water), np.add.outer(np.arange(len(water)), np.arange(320)) < 40
    pixels[water, : 3 if nodata is None else 2] = 0
    pixels[collar] = 0
    scene = write(tmp_path / "a.tif", pixels.transpose(2, 0, 1), nodata=nodata)
    assert np.array_equal(predict(scene, per_pixel), np.where(collar, 255, water))


@pytest.mark.parametrize("name", ["x_SCL_20m", "clouds", "x_QA_PIXEL", "flags"])
def test_a_cloud_mask_is_known_by_its_name_or_its_values(predict, tmp_path, name):
    scene, mask = (
        write(tmp_path / "a.tif", VALUES.astype("uint16"), BANDS),
        tmp_path / f"{name}.tif",
    )
    if name in ("x_QA_PIXEL", "flags"):
        write(mask, deliveries.qa_pixel(GAP))
    else:
        deliveries.write_coarse(mask, np.where(GAP, 9, 4 + 2 * WATER).astype("uint8"))
    assert np.array_equal(predict(scene, cloud_mask=mask), EXPECTED)


def test_a_stacks_own_flags_mask_it_unless_told_not_to(predict, tmp_path):
    bands = np.concatenate([np.where(GAP, 8, 5)[None], VALUES]).astype("uint16")
    scene = write(tmp_path / "a.tif", bands, ["SCL", *BANDS])
    assert np.array_equal(predict(scene), EXPECTED)
    assert np.array_equal(predict(scene, cloud_mask="none"), WATER)


def test_a_mask_that_leaves_nothing_is_an_error(predict, tmp_path):
    with pytest.raises(InputError, match=r"Its SCL band leaves nothing of .*SAFE"):
        predict(deliveries.as_safe(tmp_path, VALUES, np.ones(SIZE, bool)))
    assert not list(tmp_path.glob("out/*.tif"))


@pytest.mark.parametrize("name", ["a.png", "a.JPG"])
def test_a_photo_with_a_world_file_keeps_its_place(predict, per_pixel, tmp_path, name):
    path = tmp_path / name
    Image.fromarray(photo_of(water_of(PONDS))).save(path, quality=100, subsampling=0)
    path.with_suffix(".pgw" if name == "a.png" else ".JGW").write_text(
        "10\n0\n0\n-10\n500005\n4999995\n"
    )
    path.with_suffix(".prj").write_text(rasterio.CRS.from_string(GRID["crs"]).to_wkt())
    assert np.array_equal(predict(path, per_pixel), water_of(PONDS))
    with rasterio.open(tmp_path / "out/a.tif") as raster:
        assert (raster.crs, raster.transform) == (GRID["crs"], GRID["transform"])


def test_what_is_passed_over_is_counted_and_named(model, tmp_path, capsys):
    scene = write(tmp_path / "in/part.tif", VALUES.astype("uint16"), BANDS)
    rasterio.shutil.copy(scene, tmp_path / "in/whole.vrt", driver="VRT")
    rasterio.shutil.copy(scene, tmp_path / "in/envi.dat", driver="ENVI")
    for name in "old.ecw", "notes.txt", "part.tfw", ".DS_Store":
        (tmp_path / "in" / name).write_text("-")
    mmseg_mamba.predict(model, tmp_path / "in", out=tmp_path / "out")
    said = " ".join(capsys.readouterr().out.split())
    assert (
        "1 part(s) of a VRT" in said and "2 other file(s)" in said and "notes.txt, old.ecw" in said
    )
    assert sorted(path.name for path in tmp_path.glob("out/*.tif")) == ["envi.tif", "whole.tif"]


def test_a_changed_source_of_a_vrt_is_mapped_again(predict, tmp_path):
    part = write(tmp_path / "part.tif", VALUES.astype("uint16"), BANDS)
    rasterio.shutil.copy(part, tmp_path / "a.vrt", driver="VRT")
    predict(tmp_path / "a.vrt")
    write(part, VALUES[:, ::-1].astype("uint16"), BANDS)
    assert np.array_equal(predict(tmp_path / "a.vrt"), WATER[::-1])


@pytest.mark.parametrize("way", ["/vsicurl/", "", "nested", "service", "named as a TIFF"])
def test_a_vrt_does_not_reach_the_network(per_pixel, tmp_path, way):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            requests.append(self.client_address)

    def vrt(name, source):
        band = f"<SimpleSource><SourceFilename>{source}</SourceFilename></SimpleSource>"
        (tmp_path / name).write_text(
            '<VRTDataset rasterXSize="8" rasterYSize="8">'
            f'<VRTRasterBand dataType="Byte" band="1">{band}</VRTRasterBand></VRTDataset>'
        )
        return tmp_path / name

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        source = (
            f"{way * (way == '/vsicurl/')}http://me:secret@127.0.0.1:{server.server_port}/a.tif"
        )
        if way == "nested":
            source = vrt("inner.vrt", source)
        elif way == "service":
            (tmp_path / "wms.xml").write_text(
                f"<GDAL_WMS><ServerUrl>{source}</ServerUrl></GDAL_WMS>"
            )
            source = tmp_path / "wms.xml"
        with pytest.raises(InputError, match="on the network") as refusal:
            Predictor(per_pixel)(vrt("a.tif" if "TIFF" in way else "a.vrt", source))
        server.shutdown()
    assert not requests and "secret" not in str(refusal.value)


def test_resampling_takes_many_bands_at_any_ratio(predict, tmp_path):
    finer = GRID["transform"] * rasterio.Affine.scale(2 / 3)
    values = VALUES[:, ::2, ::2].repeat(3, 1).repeat(3, 2).astype("uint16")
    found = predict(write(tmp_path / "a.tif", values, BANDS, transform=finer), resample=True)
    assert (found == WATER[::2, ::2].repeat(3, 0).repeat(3, 1)).mean() > 0.95


def test_overlapping_ground_counts_once_in_the_total_and_the_score(model, tmp_path):
    values = VALUES.astype("uint16")
    for name, left, right in ("east", 24, 64), ("west", 0, 40):
        part = values[:, :, left:right].copy()
        part[:, :4, : 40 if name == "west" else 8] = 0  # both have a gap at 24 to 32
        part[:, -4:, :8] *= name == "west"  # and the west fills one of the east's
        moved = GRID["transform"] * rasterio.Affine.translation(left, 0)
        write(tmp_path / f"in/{name}.tif", part, BANDS, transform=moved, nodata=0)
    table = mmseg_mamba.predict(model, tmp_path / "in", out=tmp_path / "out").areas_file
    whole = WATER.astype("uint8")
    whole[:4, :32] = 255
    rows = [
        row for row in csv.DictReader(table.read_text().splitlines()) if row["scene"] == "total"
    ]
    assert [row["class"] for row in rows] == ["land", "water", "nodata"]
    for row in rows:
        pixels = (whole == int(row["class_id"])).sum()
        assert int(row["pixels"]) == pixels
        assert float(row["hectares"]) == pytest.approx(pixels * HECTARES_A_PIXEL, rel=1e-4)
    labels = write(tmp_path / "labels.tif", WATER.astype("uint8")[None])
    report = mmseg_mamba.score(tmp_path / "out", labels=labels)
    assert report["confusion_matrix"] == [[(whole == 0).sum(), 0], [0, (whole == 1).sum()]]
    assert report["areas"]["water"]["predicted_ha"] == pytest.approx(float(rows[1]["hectares"]))
    assert len(report["folders"]) == 2 and "counts once" in report["notes"][0]
