import json

import numpy as np
import pytest
import rasterio
import torch

import mmseg_mamba
from mmseg_mamba import InputError, Predictor
from mmseg_mamba.models import classic
from mmseg_mamba.training.pixel_runner import _sample

from ..helpers import WATER_YAML, refusal, run, save, save_raster, scene

pytest.importorskip("sklearn")


@pytest.fixture
def data(tmp_path):
    """Blue, green, red and near-infrared, in which water is dark."""
    for index in range(6):
        image, water = scene(index, bands=4)
        save_raster(tmp_path / f"data/images/{index}.tif", image[..., ::-1] * np.uint16(20))
        save(tmp_path / f"data/masks/{index}.png", water)
    (tmp_path / "data/dataset.yaml").write_text(WATER_YAML + "resize: [8, 8]")
    return tmp_path / "data"


def blobs(classes):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=300)
    pixels = (random.normal(size=(600, 3)) + np.tile(labels, 2)[:, None]).astype(np.float32)
    return pixels[:300], labels, pixels[300:]


@pytest.mark.parametrize("name", ["svm", "random-forest", "ndwi"])
def test_the_same_three_commands_run_it(data, tmp_path, name):
    model = tmp_path / "run/model.pth"
    assert run("train", f"quick/{name}", "--data", data, "--work-dir", model.parent) == 0
    stored = torch.load(model, weights_only=True)["state_dict"]
    assert stored and all(
        type(value) is torch.Tensor and value.numel() for value in stored.values()
    )
    assert run("test", f"mobilenetv2/{name}", model, "--data", data) == 0
    assert json.loads((model.parent / "metrics.json").read_text())["mIoU"] > 99
    assert run("predict", model, data / "images", "--out", tmp_path / "out") == 0


@pytest.mark.parametrize("classes", [2, 4])
def test_the_forest_is_scikit_learns(classes):
    from sklearn.ensemble import RandomForestClassifier

    pixels, labels, unseen = blobs(classes)
    forest = RandomForestClassifier(7, max_depth=5, random_state=0).fit(pixels, labels)
    head = classic.RandomForestHead(num_classes=classes)
    head.adopt(forest)
    logits = head.score(torch.from_numpy(unseen))
    shares = torch.cat([-logits, logits], 1).sigmoid() if classes == 2 else logits.softmax(1)
    np.testing.assert_allclose(shares, forest.predict_proba(unseen), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_svm_is_scikit_learns(classes):
    from sklearn.svm import SVC

    pixels, labels, unseen = blobs(classes)
    head = classic.SupportVectorHead(num_classes=classes)
    head.fit(pixels, labels, np.ones(300), 0)
    expected = SVC(C=10, gamma="auto").fit(pixels, labels == classes - 1).decision_function(unseen)
    np.testing.assert_allclose(head.score(torch.from_numpy(unseen))[:, -1], expected, atol=1e-3)


@pytest.mark.parametrize("water", [0, 1])
def test_the_ndwi_limit_lies_between_the_classes(water):
    pixels = np.array([[1, 3], [1, 1], [3, 1], [5, -1]], np.float32)  # NDWI -0.5, 0, 0.5 and 1
    labels, head = (
        np.array([1 - water] * 2 + [water] * 2),
        classic.WaterIndexHead(1, 2, num_classes=2),
    )
    head.fit(pixels, labels, np.ones(4), 0)
    assert head.cut[0] == 0.25 and np.array_equal(
        head.score(torch.from_numpy(pixels))[:, 0] > 0, labels
    )


def test_ndwi_asks_which_bands(trained, tmp_path, capsys):
    words = ["train", "quick/ndwi", "--data", trained.data, "--work-dir", tmp_path]
    assert "model.decode_head.green=N" in refusal(capsys, *words)


def test_the_sample_is_capped_stratified_and_spread_over_the_images():
    labels = np.repeat([0, 1, 255], [90, 5, 5]).reshape(10, 10)
    dataset = [{"img": np.full((10, 10, 1), index), "gt_seg_map": labels} for index in range(20)]
    drawn = _sample(dataset, np.array([1800, 100]), np.array([60, 60]), seed=0)
    pixels, found = map(np.concatenate, zip(*drawn, strict=True))
    assert np.bincount(found).tolist() == [60, 60] and len(np.unique(pixels[found == 0])) > 15


@pytest.mark.parametrize(("column", "value"), [(0, 99), (1, 0), (1, 10**6)])
def test_a_damaged_forest_is_refused(per_pixel, tmp_path, column, value):
    checkpoint = torch.load(per_pixel, weights_only=True)
    checkpoint["state_dict"]["decode_head.splits"][0, column] = value
    torch.save(checkpoint, tmp_path / "bad.pth")
    with pytest.raises(InputError, match="damaged"):
        Predictor(tmp_path / "bad.pth")(scene(0)[0])


def test_ndwi_finds_its_bands_by_their_names(tmp_path):
    for index in range(3):
        image, water = scene(index, bands=4)
        path = save_raster(tmp_path / f"data/images/{index}.tif", image * np.uint16(20))
        with rasterio.open(path, "r+") as raster:
            raster.descriptions = "nir", "red", "green", "blue"
        save(tmp_path / f"data/masks/{index}.png", water)
    trained = mmseg_mamba.train("quick/ndwi", data=tmp_path / "data", work_dir=tmp_path / "run")
    head = Predictor(trained.model).backend.plain.decode_head
    assert (head.green, head.nir) == (3, 1)


def test_a_small_image_is_not_padded_to_a_tile(per_pixel, monkeypatch):
    predictor, shapes = Predictor(per_pixel), []
    network = predictor.backend.run
    monkeypatch.setattr(
        predictor.backend, "run", lambda x: shapes.append(x.shape[2:]) or network(x)
    )
    assert predictor(scene(0)[0]).shape == (40, 48) and shapes == [(40, 48)]
