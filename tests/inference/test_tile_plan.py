"""The same pixels give the same mask, however they arrive."""

from dataclasses import replace

import numpy as np
import pytest
from mmseg.apis import inference_model, init_model

from mmseg_mamba import Predictor, predict
from mmseg_mamba.inference.tile_plan import plan_tiles
from mmseg_mamba.input_spec import InputSpec
from mmseg_mamba.io import image_files
from mmseg_mamba.model_file import read_model

from ..helpers import save, save_raster
from ..scenes import PONDS, photo_of, read_map, save_scene, water_of

BOAT = InputSpec(resize=(192, 384), median_size=(320, 640), largest_size=(320, 640))
LAKES = InputSpec(resize=(256, 256), median_size=(311, 243), largest_size=(3239, 2288))
TILES = InputSpec(resize=(512, 512), median_size=(512, 512), largest_size=(512, 512))
RULES = {
    "resized": {},
    "ratio kept": {"keep_ratio": True},
    "whole at native scale": {"resize": None},
    "tiled": {"resize": None, "tile": (64, 32), "stride": (48, 24)},
    "tiled and padded": {"resize": None, "tile": (64, 64), "stride": (48, 48), "size_divisor": 32},
    "resized, then tiled": {"tile": (24, 24), "stride": (16, 16)},
}


@pytest.mark.parametrize(
    ("spec", "shape", "whole"),
    [
        (BOAT, (720, 1280), True),
        (BOAT, (1280, 2560), True),
        (BOAT, (4032, 3024), True),
        (BOAT, (3000, 3000), False),
        (BOAT, (12_000, 16_000), False),
        (LAKES, (2288, 3000), True),
        (LAKES, (10_980, 10_980), False),
        (TILES, (700, 760), True),
        (TILES, (1080, 1920), True),
        (TILES, (2000, 2000), False),
        (replace(TILES, pixel_size=10), (1080, 1920), False),
        (InputSpec(resize=(512, 2048), keep_ratio=True), (2100, 1500), True),
    ],
)
def test_frames_and_familiar_sizes_are_seen_whole_and_larger_ground_in_tiles(spec, shape, whole):
    assert (plan_tiles(spec, shape).tile_count == 1) == whole


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", [(45, 50), (130, 171)])
def test_an_array_a_photo_and_a_scene_give_one_mask(trained, tmp_path, rule, size):
    predictor, pixels = Predictor(trained.model), photo_of(water_of(PONDS, size))
    card = replace(predictor.card, input=replace(predictor.card.input, **RULES[rule]))
    predictor = Predictor.from_card(card, read_model(trained.model)[1], "")
    mask = predictor(pixels)
    assert 0 < mask.mean() < 0.5
    for path in save(tmp_path / "a.png", pixels), save_scene(tmp_path / "b.tif", pixels):
        assert np.array_equal(predictor(path), mask)


def test_a_plain_tiff_too_large_to_read_whole_is_a_scene_everywhere(trained, tmp_path, monkeypatch):
    pixels = photo_of(water_of(PONDS))
    path, expected = save_raster(tmp_path / "a.tif", pixels), Predictor(trained.model)(pixels)
    monkeypatch.setattr(image_files, "MAX_PIXELS", 1000)
    (result,) = predict(trained.model, path, out=tmp_path / "out").results
    assert np.array_equal(read_map(result.files["map"]), expected)
    assert np.array_equal(Predictor(trained.model)(path), expected)
    assert (expected == water_of(PONDS)).mean() > 0.93


def test_validation_tiles_a_padded_image_as_the_predictor_does(trained_on_crops):
    padding = {"model.data_preprocessor.test_cfg": {"size_divisor": 32}}
    stock = init_model(str(trained_on_crops.resolved), str(trained_on_crops.model), "cpu", padding)
    pixels = np.random.default_rng(0).integers(256, size=(70, 75, 3), dtype=np.uint8)
    expected = Predictor(trained_on_crops.model, "cpu", precision="float32")(pixels)
    mask = inference_model(stock, pixels[..., ::-1].copy()).pred_sem_seg.data[0]
    assert (mask.numpy() == expected).mean() > 0.999
