import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mmseg_mamba
from mmseg_mamba import InputError

from .. import deliveries
from ..deliveries import BANDS, SIZE, ground, write
from ..helpers import refusal, run
from ..scenes import read_map

VALUES, WATER = ground()
VALUES[3:, ~WATER] += 1000  # as plants and soil reflect
# Blue, green, red, near-infrared and two short-wave bands, as reflectance x 10,000.
WET = {
    "lake": [430, 430, 50, 10, 40, 40],
    "flood": [1100, 1300, 1500, 1400, 300, 150],
    "glint": [900, 850, 700, 620, 600, 550],
}
DRY = {
    "forest": [250, 450, 280, 3000, 1400, 600],
    "desert": [1100, 1800, 2400, 3100, 3800, 3300],
    "town": [1300, 1400, 1450, 1650, 1450, 1300],
    "roof": [4200, 4000, 3800, 3600, 2600, 2000],
    "shadow": [250, 280, 180, 750, 210, 100],
    "snow": [8500, 8400, 8200, 7300, 700, 600],
}


def scene_of(path, *spectra):
    """In stripes of equal width."""
    level = np.repeat(spectra, 24, 0).T[:, None].repeat(24, 1)
    noisy = level * np.random.default_rng(0).normal(1, 0.03, level.shape)
    return write(path, noisy.astype("uint16"), BANDS)


def water_in(scene, out, **options):
    return mmseg_mamba.predict("water-index", scene, out=out, **options).results[0].read()


@pytest.mark.parametrize("name", [*WET, *DRY])
def test_a_scene_of_one_kind_of_ground_is_not_split(tmp_path, name):
    found = water_in(scene_of(tmp_path / "a.tif", (WET | DRY)[name]), tmp_path / "out")
    assert found.mean() == pytest.approx(float(name in WET), abs=0.01)


def test_towns_shadow_and_snow_beside_water_are_land(tmp_path):
    spectra = WET["lake"], WET["flood"], *DRY.values()
    found = water_in(scene_of(tmp_path / "a.tif", *spectra), tmp_path / "out")
    assert found[:, :48].mean() == 1 and found[:, 48:].mean() < 0.002


@pytest.mark.parametrize("deliver", deliveries.PRODUCTS)
def test_it_reads_products_and_makes_every_output(tmp_path, deliver):
    gap = np.zeros(SIZE, bool)
    gap[:, :12] = True
    options = dict(overlay=True, confidence=True, polygons=True, min_size=3, tile=20)
    product = deliver(tmp_path, VALUES, gap)
    (result,) = mmseg_mamba.predict("water-index", product, out=tmp_path / "out", **options).results
    assert np.array_equal(result.read(), np.where(gap, 255, WATER)) and not result.warnings
    assert len(result.files) == 4 and all(path.exists() for path in result.files.values())
    assert result.hectares["water"] == pytest.approx((WATER & ~gap).sum() / 100, rel=0.001)
    assert result.grid.transform.a == 10 and result.method.startswith("MNDWI")


@pytest.mark.parametrize(
    "bands", ["2 4", "2 4 5", "1 2 4 5 6", "1 2 3 4 5 6", "blue green red nir swir1 swir2"]
)
def test_bands_with_no_names_are_asked_for(tmp_path, capsys, bands):
    words = (
        "predict",
        "water-index",
        write(tmp_path / "a.tif", VALUES / 1e4),
        "--out",
        tmp_path / "out",
    )
    assert "--bands 2 4" in refusal(capsys, *words)
    assert run(*words, "--bands", *bands.split()) == 0
    assert np.array_equal(read_map(tmp_path / "out/a.tif"), WATER)


def test_rgb_is_told_to_train_a_model(tmp_path):
    rgb = np.ones((3, *SIZE), "uint8")
    Image.fromarray(rgb.transpose(1, 2, 0)).save(tmp_path / "c.png")
    scenes = write(tmp_path / "a.tif", rgb), write(tmp_path / "b.tif", rgb, ["B4", "B3", "B2"])
    for scene in *scenes, tmp_path / "c.png":
        with pytest.raises(InputError, match="train a model"):
            water_in(scene, tmp_path / "out")
    with pytest.raises(InputError, match="no --resample"):
        water_in(scenes[0], tmp_path / "out", resample=True)


def test_its_map_labels_the_tiles(tmp_path):
    scene = write(tmp_path / "a.tif", VALUES.astype("uint16"), BANDS)
    water_in(scene, tmp_path / "out")
    counts = mmseg_mamba.tile(scene, labels=tmp_path / "out", size=16, out=tmp_path / "data")
    assert list(counts["train"]["pixels"]) == ["land", "water"]


def test_the_example_goes_from_a_scene_to_hectares(tmp_path, monkeypatch, capsys):
    scene = write(tmp_path / "a.tif", VALUES.astype("uint16"), BANDS)
    monkeypatch.setattr("sys.argv", ["example", str(scene), str(tmp_path / "out")])
    runpy.run_path(Path(__file__).parents[2] / "examples/water_in_a_scene.py")
    assert f"Water: {WATER.sum() / 100:.1f} ha" in capsys.readouterr().out
    assert (tmp_path / "out/a_overlay.png").exists()


def test_a_real_lake(real_data, tmp_path):
    found = water_in(real_data / "scenes/s2_lake_6band.tif", tmp_path)
    true = read_map(real_data / "scenes/s2_lake_label.tif")
    assert (found & true).sum() / (found | true).sum() > 0.99
