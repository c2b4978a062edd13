"""Testing on grouped splits, on LaRS and on one of MMSeg's own datasets."""

import json

import numpy as np
import pytest
from PIL import Image

from ..datasets.downloads import make_cityscapes, make_lars
from ..helpers import make_folder, run


def test_subfolders_are_scored_as_groups(trained, tmp_path, capsys):
    data = make_folder(tmp_path / "data", {"val": 5})
    for index, group in enumerate(["day", "day", "night", "night", "night"]):
        for kind in "images", "masks":
            (data / kind / "val" / group).mkdir(exist_ok=True)
            (data / kind / f"val/val{index}.png").rename(data / kind / f"val/{group}/{index}.png")
    for path in data.glob("images/val/night/*"):
        Image.open(path).point(lambda value: value // 64).save(path)
    options = ["--cfg-options", "test_evaluator.adverse_share=1"]
    assert (
        run("test", trained.config, trained.model, "--data", data, "--work-dir", tmp_path, *options)
        == 0
    )
    found = json.loads((tmp_path / "metrics.json").read_text())
    day, night = found["groups"].values()
    assert (day["images"], night["images"]) == (2, 3)
    assert found["robustness"]["worst_drop"] == day["mIoU"] - night["mIoU"] > 30
    assert found["robustness"]["cross_domain_mIoU"] == pytest.approx(night["ForegroundMIoU"])
    assert "from day to night" in capsys.readouterr().out


def test_lars_is_scored_for_obstacles_and_written_for_submission(tiny_config, tmp_path, capsys):
    data, work_dir = make_lars(tmp_path / "lars"), tmp_path / "run"
    assert run("train", tiny_config, "--data", data, "--work-dir", work_dir) == 0
    assert "obstacles.F1" in next(work_dir.glob("*/vis_data/scalars.json")).read_text()
    test = ["test", tiny_config, work_dir / "model.pth", "--data"]
    assert run(*test, data) == 0
    found = json.loads((work_dir / "metrics.json").read_text())["obstacles"]
    assert found["TP"] + found["FN"] == 2 and "WaterEdgeAccuracy" in capsys.readouterr().out

    assert run(*test, data, "--split", "test", "--out", tmp_path / "submit") == 0
    mask = Image.open(tmp_path / "submit/yt_test_01_00000.png")
    assert (mask.mode, mask.size) == ("RGB", (100, 100))
    official = {(247, 195, 37), (41, 167, 224), (90, 75, 164)}
    assert set(map(tuple, np.reshape(mask, (-1, 3)).tolist())) <= official

    assert run(*test, make_lars(tmp_path / "plain", panoptic=False)) == 0
    assert "need panoptic labels" in capsys.readouterr().out


def test_cityscapes_through_mmseg(tmp_path, capsys):
    name = "ldmnet/ldmnet-s_1xb2-300k_cityscapes-1024x1024"
    options = ["train_cfg.max_iters=1", "model.data_preprocessor.size=(64,64)"]
    options += [
        "train_dataloader.dataset.pipeline.2.scale=(64,32)",
        "train_dataloader.batch_size=1",
    ]
    options += [f"{use}_dataloader.dataset.pipeline.1.scale=(128,64)" for use in ("val", "test")]
    options += [f"{use}_dataloader.num_workers=0" for use in ("train", "val")]
    common = ["--data", make_cityscapes(tmp_path / "data"), "--work-dir", tmp_path / "run"]
    assert run("train", name, *common, "--cfg-options", *options) == 0
    shown = capsys.readouterr().out
    assert "is 4, but the recipe's learning rate and length are meant for 8" in shown
    assert run("test", name, tmp_path / "run/model.pth", *common, "--precision=float32") == 0
    found = json.loads((tmp_path / "run/metrics.json").read_text())
    assert len(found["classes"]) == 19 and f"val mIoU {found['mIoU']:.2f}" in shown
