import cv2
import numpy as np
import pytest
from mmengine.dataset import pseudo_collate
from mmseg.registry import DATASETS, MODELS

from mmseg_mamba.config.load import load_config, use_data
from mmseg_mamba.config.resolve import resolve
from mmseg_mamba.utils.errors import InputError

from ..helpers import WATER_YAML, make_folder, save, save_raster, scene

NIR_RECIPE = "hymambanet/hymambanet_1xb8-200e_nirrg-512x512"


def resolved(name, *folders, **options):
    config = load_config(name, options)
    use_data(config, [str(folder) for folder in folders])
    resolve(config)
    return config


def kinds(loader):
    return [step.type for step in loader.dataset.pipeline]


def make_rasters(root, yaml=""):
    """Four uint16 bands and three classes."""
    for index in range(5):
        image, water = scene(index, bands=4)
        labels = water.astype(np.uint8)
        labels[-4:] = 2
        grid = dict(crs="EPSG:32633", transform=(10, 0, 0, 0, -10, 0))
        save_raster(root / f"images/{index}.tif", image * np.uint16(40), **grid)
        save(root / f"masks/{index}.png", labels)
    (root / "dataset.yaml").write_text(yaml)
    return root


def test_classes_bands_and_normalisation_come_from_the_data(tmp_path):
    config = load_config("quick/hymambanet")
    use_data(config, [make_rasters(tmp_path)])
    spec = resolve(config).spec
    head, preprocessor = config.model.decode_head, config.model.data_preprocessor
    assert (config.model.backbone.in_channels, head.num_classes) == (4, 3)
    assert "out_channels" not in head and spec.pixel_size == pytest.approx(10, rel=0.01)
    assert preprocessor.mean == pytest.approx([6200, 5900, 5600, 5300], rel=0.02)


def test_normalisation_is_learnt_from_the_training_split_alone(tmp_path):
    root = make_folder(tmp_path)
    before = resolved("quick/hymambanet", root).model.data_preprocessor
    save(root / "images/val/val0.png", np.zeros((40, 48, 3), np.uint8))
    assert resolved("quick/hymambanet", root).model.data_preprocessor == before


def test_without_resize_it_crops_and_tiles(tmp_path):
    config = resolved("quick/hymambanet", make_folder(tmp_path, size=(40, 300)))
    assert config.model.test_cfg == dict(mode="slide", crop_size=(64, 256), stride=(48, 192))
    assert config.train_dataloader.dataset.pipeline[2].crop_size == (64, 256)
    assert "Resize" not in kinds(config.train_dataloader) + kinds(config.test_dataloader)


def test_resize_is_height_then_width_and_spares_the_test_labels(tmp_path):
    config = resolved(
        "quick/hymambanet", make_folder(tmp_path, yaml=WATER_YAML + "resize: [32, 64]")
    )
    assert kinds(config.train_dataloader)[:3] == ["LoadBands", "LoadLabels", "AlignedResize"]
    assert kinds(config.val_dataloader)[:3] == ["LoadBands", "Resize", "LoadLabels"]
    assert config.test_pipeline[1].scale == (64, 32) and config.model.test_cfg.mode == "whole"
    again = config.copy()
    resolve(again)
    assert again.to_dict() == config.to_dict()


def test_what_the_recipe_states_wins(tmp_path):
    root = make_rasters(tmp_path, "resize: [32, 32]\nbands: [4, 1, 2]")
    config = resolved(NIR_RECIPE, root)
    assert config.test_pipeline[1].scale == (512, 512) and config.test_pipeline[0].bands == [
        4,
        1,
        2,
    ]
    preprocessor = config.model.data_preprocessor
    assert np.add(preprocessor.mean, preprocessor.std) == pytest.approx(
        [6700, 8700, 8000], rel=0.03
    )
    stated = {"model.data_preprocessor.mean": [1.0], "model.data_preprocessor.std": [2.0]}
    assert resolved(NIR_RECIPE, root, **stated).model.data_preprocessor.std == [2.0]


def test_unlike_folders_are_not_joined(tmp_path):
    one = make_folder(tmp_path / "a")
    other = make_folder(tmp_path / "b", yaml=WATER_YAML + "bands: [1]")
    with pytest.raises(InputError, match="same band counts"):
        resolved("quick/hymambanet", one, other)


def test_a_class_that_swallows_everything_is_an_error(tmp_path):
    with pytest.raises(InputError, match="fewer than two"):
        resolved("quick/hymambanet", make_folder(tmp_path, yaml="classes: {a: [0, 255], b: 1}"))


def test_class_weights_come_from_the_training_masks(tmp_path):
    (loss,) = resolved("quick/mobilenetv2", make_folder(tmp_path)).model.decode_head.loss_decode
    land, water = loss.class_weight  # three quarters and one quarter of the pixels
    assert (water / land, 0.75 * land + 0.25 * water) == pytest.approx((3**0.5, 1))


@pytest.mark.parametrize(("step", "swaps"), [("BandJitter", 0), ("PhotoMetricDistortion", 2)])
def test_a_training_jpeg_becomes_bgr_only_for_a_step_of_mmsegs(tmp_path, monkeypatch, step, swaps):
    root = make_folder(tmp_path)
    for index, path in enumerate(sorted(root.glob("images/train/*.png"))):
        save(path.with_suffix(".jpg"), np.full((40, 48, 3), (200, 100, 9 * index), np.uint8))
        path.unlink()
    options = {"train_dataloader.dataset.pipeline.4.type": step}
    options |= {"model.data_preprocessor.mean": [0, 0, 0], "model.data_preprocessor.std": [1, 1, 1]}
    config = resolved("quick/hymambanet", root, **options)
    del config.train_dataloader.dataset.pipeline[4]
    dataset = DATASETS.build(config.train_dataloader.dataset)
    preprocessor, calls, convert = MODELS.build(config.model.data_preprocessor), [], cv2.cvtColor
    monkeypatch.setattr(cv2, "cvtColor", lambda *words: calls.append(words) or convert(*words))
    inputs = preprocessor(pseudo_collate([dataset[0]]), True)["inputs"]
    assert inputs[0, :, 0, 0].tolist() == pytest.approx([200, 100, 0], abs=2)
    assert len(calls) + preprocessor.channel_conversion == swaps


def test_imagenets_normalisation_is_for_8_bit_rgb_only(tmp_path):
    photos, rasters = make_folder(tmp_path / "a"), make_rasters(tmp_path / "b", "bands: [1, 2, 3]")
    assert resolved("auto/small", photos).model.data_preprocessor.mean[0] == 123.675
    assert resolved("auto/small", rasters).model.data_preprocessor.mean[0] > 6000
