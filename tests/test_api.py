"""The commands as functions."""

import json

import numpy as np
import pytest
from mmengine.device import get_device
from PIL import Image

import mmseg_mamba
from mmseg_mamba import IncompleteError, InputError, InputWarning, Predictor

from .helpers import make_folder, run, save, scene
from .prediction.test_video import lines_of, make_video
from .scenes import PONDS, photo_of, save_polygons, save_scene, water_of


def test_from_a_folder_to_masks(tiny_config, tmp_path, capsys):
    data, device = make_folder(tmp_path / "data"), get_device()
    report = mmseg_mamba.check(data, sheet=tmp_path / "sheet.png")
    assert run("check", data, "--sheet", tmp_path / "sheet.png", "--json") == 0
    assert report == json.loads(capsys.readouterr().out) and not report["problems"]

    trained = mmseg_mamba.train(tiny_config, data=data, work_dir=tmp_path / "run", device="cpu")
    assert get_device() == device
    scores = mmseg_mamba.test(trained.config, trained.model)
    assert scores.pop("metrics_file") == str(tmp_path / "run/metrics.json")
    assert scores == json.loads((tmp_path / "run/metrics.json").read_text())
    (group,) = mmseg_mamba.compare(tmp_path / "run", out=tmp_path / "page.html").groups
    assert group.score("mIoU").mean == scores["mIoU"]

    done = mmseg_mamba.predict(trained.model, data / "images/val", out=tmp_path / "out")
    assert done.classes == ["land", "water"] and len(done.results) == 3
    for result in done.results:
        assert np.array_equal(
            Image.open(result.files["map"]), Predictor(trained.model)(result.source)
        )


def test_from_a_scene_to_scores(per_pixel, tmp_path):
    water = water_of(PONDS)
    path = save_scene(tmp_path / "a.tif", photo_of(water))
    polygons = save_polygons(tmp_path / "ponds.gpkg", PONDS, kind=[2] * len(PONDS))
    labels = dict(labels=polygons, field="kind", classes={"land": "other", "water": 2})
    counts = mmseg_mamba.tile(path, out=tmp_path / "data", size=32, fully_labelled=True, **labels)
    assert counts["train"]["tiles"] == len(list(tmp_path.glob("data/images/train/*")))
    (result,) = mmseg_mamba.predict(per_pixel, path, out=tmp_path / "out").results
    assert result.areas["rows"][1][:3] == [1, "water", water.sum()]
    assert mmseg_mamba.score(result.files["map"], fully_labelled=True, **labels)["mIoU"] == 100
    with pytest.warns(InputWarning, match="a.tif: band 2 averages"):
        mmseg_mamba.predict(per_pixel, path, out=tmp_path / "out", offset=[0, -120, 0])


def test_a_bad_input_raises_once_the_others_are_done(trained, tmp_path):
    good = save(tmp_path / "in/b.png", scene(0)[0])
    (tmp_path / "in/a.png").write_text("not an image")
    with pytest.raises(IncompleteError, match=r"a\.png") as raised:
        mmseg_mamba.predict(trained.model, tmp_path / "in", out=tmp_path / "out")
    failed, done = raised.value.result.results
    assert failed.error and done.source == good and done.files["map"].is_file()


def test_a_video_with_zones(per_pixel, tmp_path):
    video, corners = make_video(tmp_path / "a.avi", 2), [(0, 0), (127, 0), (127, 95), (0, 95)]
    options = dict(out=tmp_path, objects=["water"])
    (result,) = mmseg_mamba.predict(per_pixel, video, zone={"all": corners}, **options).results
    assert result.video["frames"] == 2 and lines_of(result.files["log"])[0]["zones"] == {"all": [0]}
    with pytest.raises(InputError, match="three or more"):
        mmseg_mamba.predict(per_pixel, video, zone={"line": corners[:2]}, **options)
