"""The size rule that the data gets when nobody states one."""

from dataclasses import replace

import numpy as np
import pytest
from mmseg.registry import DATASETS

from mmseg_mamba.config.load import load_config, use_data
from mmseg_mamba.config.resolve import resolve
from mmseg_mamba.config.size_rule import use_size
from mmseg_mamba.datasets.check.survey import survey
from mmseg_mamba.datasets.check.viewpoint import camera_evidence
from mmseg_mamba.datasets.folder import open_folder

from ..helpers import WATER_YAML, make_folder, refusal, save, scene
from ..scenes import photo_of, save_scene


def make_horizons(root, sizes, write=lambda path, pixels: save(path.with_suffix(".png"), pixels)):
    """Land above and water below, as from a boat."""
    for index, size in enumerate(sizes):
        water = np.indices(size)[0] > size[0] * (0.4 + 0.03 * index)
        write(root / f"images/train/{index}.tif", photo_of(water, seed=index))
        save(root / f"masks/train/{index}.png", water * np.uint8(255))
    return root


def fitted(root, size=None, resumed=None, name="auto/small"):
    config = load_config(name)
    use_data(config, [root])
    if size:
        use_size(config, size)
    spec = resolve(config, resumed).spec
    return spec, [step.type for step in config.train_dataloader.dataset.pipeline], config


@pytest.mark.parametrize(
    ("size", "resize", "crop"),
    [
        ((720, 1280), [192, 352], (192, 352)),
        ((640, 640), [256, 256], (256, 256)),
        ((100, 130), [96, 128], (96, 128)),
    ],
)
def test_frames_are_seen_whole(tmp_path, capsys, size, resize, crop):
    spec, steps, config = fitted(make_horizons(tmp_path, [size] * 5))
    assert (spec.resize, spec.tile) == (resize, None) and "QuarterTurn" not in steps
    assert DATASETS.build(config.train_dataloader.dataset)[0]["inputs"].shape[1:] == crop
    assert f"Size: whole images at {resize[0]}x{resize[1]}, since" in capsys.readouterr().out


def test_frames_with_a_small_class_keep_more_pixels_and_are_trained_on_in_crops(tmp_path, capsys):
    for path in (make_horizons(tmp_path, [(720, 1280)] * 5) / "masks/train").iterdir():
        labels = (np.indices((720, 1280))[0] > 300).astype(np.uint8)
        labels[280:320, 600:620] = 2
        save(path, labels)
    spec, _, config = fitted(tmp_path)
    assert spec.resize == [320, 544] and "a small class" in capsys.readouterr().out
    assert DATASETS.build(config.train_dataloader.dataset)[0]["inputs"].shape[1:] == (256, 256)


def test_wide_images_of_one_size_are_frames_whatever_their_labels(tmp_path):
    assert fitted(make_folder(tmp_path, {"train": 2}, size=(240, 320)))[0].resize == [224, 320]


def test_square_tiles_and_maps_keep_their_scale(tmp_path, capsys):
    tiles = make_folder(tmp_path / "tiles", size=(300, 300))
    maps = make_horizons(tmp_path / "maps", [(300, 400)] * 5, save_scene)
    for root in tiles, maps:
        spec, steps, _ = fitted(root)
        assert (spec.resize, spec.tile) == (None, (256, 256)) and "QuarterTurn" in steps
        assert "at native scale, since" in capsys.readouterr().out


@pytest.mark.parametrize(("unit", "resize"), [(60, [384, 384]), (250, None)])
def test_images_of_many_sizes_are_seen_whole_unless_that_loses_detail(tmp_path, unit, resize):
    for index in range(1, 6):
        image, water = scene(index, (unit * index,) * 2)
        save(tmp_path / f"images/train/{index}.png", image)
        save(tmp_path / f"masks/train/{index}.png", water * np.uint8(255))
    spec, _, config = fitted(tmp_path)
    assert spec.resize == resize and config.model.data_preprocessor.size == (256, 256)


def test_size_beats_the_yaml_which_beats_the_data(tmp_path):
    root = make_horizons(tmp_path, [(100, 130)] * 5)
    (root / "dataset.yaml").write_text(WATER_YAML + "resize: [48, 64]")
    assert fitted(root)[0].resize == [48, 64]
    spec, _, config = fitted(root, (320, 400))
    assert DATASETS.build(config.train_dataloader.dataset)[0]["inputs"].shape[1:] == (320, 400)
    assert spec.resize == [320, 400] and fitted(root, "native")[0].resize is None


def test_a_resumed_run_keeps_its_rule(tmp_path):
    root = make_horizons(tmp_path, [(100, 130)] * 5)
    native, whole = fitted(root, "native")[0], fitted(root)[0]
    for earlier in native, whole, replace(whole, resize=[64, 64]):
        assert fitted(root, resumed=earlier)[0] == earlier


def test_a_size_that_cant_take_effect_is_refused(tmp_path, capsys):
    words = ["--data", make_folder(tmp_path / "data"), "--work-dir", tmp_path / "run", "--size"]
    assert "HEIGHT WIDTH or native" in refusal(capsys, "train", *words, 256)
    assert "its own size" in refusal(capsys, "train", "quick/svm", *words, 64, 64)


@pytest.mark.parametrize(
    ("name", "is_camera"),
    [("camvid", True), ("usvinland", True), ("dubai", False)],
)
def test_real_viewpoints(real_data, name, is_camera):
    readings = survey(open_folder(real_data / name), ["val"]).readings["val"]
    assert bool(camera_evidence(readings)) == is_camera
