import json
import shutil

import pytest
import torch

from mmseg_mamba.model_file import read_checkpoint

from ..helpers import WATER_YAML, make_folder, refusal, run, save, scene, snapshot


@pytest.fixture
def command(trained, tmp_path):
    return ["test", trained.config, trained.model, "--work-dir", tmp_path / "out"]


@pytest.fixture
def report(command, tmp_path):
    def of(*words):
        assert run(*command, *words) == 0
        return json.loads((tmp_path / "out/metrics.json").read_text())

    return of


def test_it_repeats_validation_and_says_how_it_was_timed(report, trained, capsys):
    found = report("--data", trained.data, "--precision", "float32")
    assert found["mIoU"] == read_checkpoint(trained.model)[0].training["val_mIoU"] > 85
    assert found["fps"] > 0
    facts = ("split", "images", "seed", "effective_batch", "pretrained", "checkpoint", "precision")
    assert [found[key] for key in facts] == ["val", 3, 0, 4, [], "best", "float32"]
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("val split", "water", "Kappa", "FPS", "batch 1"))


def test_it_takes_a_labelled_test_split_and_needs_no_other(report, tmp_path):
    data = make_folder(tmp_path / "data", {"val": 1, "test": 2}, yaml=None)
    assert report("--data", data)["split"] == "test"
    assert report("--data", data, "--split", "val")["images"] == 1
    shutil.rmtree(data / "masks/test")
    assert report("--data", data)["split"] == "val"


def test_the_checkpoints_size_rule_wins(report, trained, tmp_path):
    data = make_folder(tmp_path / "data", yaml=WATER_YAML + "resize: [8, 8]")
    assert report("--data", data)["mIoU"] == report("--data", trained.data)["mIoU"]


def test_several_folders_are_scored_together_and_apart(report, trained, tmp_path):
    other = make_folder(tmp_path / "other" / trained.data.name, {"val": 2}, seed=1)
    found = report("--data", trained.data, other, "--out", tmp_path / "masks")
    assert found["images"] == len(list(tmp_path.glob("masks/*/*.png"))) == 5
    assert found["folders"][str(other)]["mIoU"] == report("--data", other)["mIoU"]


def test_tta_overlays_and_model_options(report, trained, tmp_path):
    assert report("--data", trained.data, "--tta", "--show-dir", tmp_path / "shown")["mIoU"] > 80
    assert len(list(tmp_path.glob("shown/*_overlay.png"))) == 3
    found = report("--data", trained.data, "--cfg-options", "model.decode_head.threshold=1e-30")
    assert found["classes"]["land"]["IoU"] == 0


def test_bare_weights_work_with_the_resolved_config(trained, tmp_path, capsys):
    torch.save(read_checkpoint(trained.model)[1], tmp_path / "bare.pth")
    words = [tmp_path / "bare.pth", "--data", trained.data, "--work-dir", tmp_path]
    assert "leaves them open" in refusal(capsys, "test", trained.config, *words)
    assert run("test", trained.resolved, *words) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["mIoU"] > 85


def test_a_flat_folder_says_that_a_part_was_scored_and_earlier_scores_are_kept(report, tmp_path):
    data = make_folder(tmp_path / "flat", {"": 10})
    part = report("--data", data)
    assert part["images"] < 10 and "--split all" in part["notes"][0]
    assert report("--data", data, "--split", "all")["images"] == 10
    report("--data", data, "--split", "all")
    (kept,) = tmp_path.glob("out/metrics.*.json")
    assert json.loads(kept.read_text()) == part


def test_class_names_stay_text(tiny_config, tmp_path, capsys):
    names = ["[red]it's", ":smile: 水"]
    data = make_folder(tmp_path / "a [b]", yaml=f'classes: {{"{names[0]}": 0, "{names[1]}": 255}}')
    assert run("train", tiny_config, "--data", data, "--work-dir", tmp_path / "my run") == 0
    assert f"'{tmp_path}/my run/model.pth'" in capsys.readouterr().out
    assert run("test", tmp_path / "my run/resolved_config.py", tmp_path / "my run/model.pth") == 0
    shown = capsys.readouterr().out
    assert all(name in shown for name in names)
    assert list(json.loads((tmp_path / "my run/metrics.json").read_text())["classes"]) == names


def test_mistakes_write_nothing(command, trained, tmp_path, capsys):
    data = make_folder(tmp_path / "data")
    ice = make_folder(tmp_path / "ice", yaml=WATER_YAML.replace("water", "ice"))
    swapped = make_folder(tmp_path / "swapped", yaml=WATER_YAML + "bands: [3, 2, 1]")
    (tmp_path / "cut.pth").write_bytes(trained.model.read_bytes()[:5000])
    save(tmp_path / "mine/val1.png", scene(0)[0])
    before = snapshot(tmp_path)
    for cause, words in {
        "'ice'": [*command, "--data", ice],
        "has the bands [3, 2, 1]": [*command, "--data", swapped],
        "no holdout split": [*command, "--data", data, "--split", "holdout"],
        "holds the data": [*command, "--data", data, "--out", data / "masks/val"],
        "would be lost": [*command, "--data", data, "--out", tmp_path / "mine"],
        "--data": command,
        "between 0 and 1": [
            *command,
            "--data",
            data,
            "--cfg-options",
            "model.decode_head.threshold=1",
        ],
        "cut.pth is not a checkpoint": [*command[:2], tmp_path / "cut.pth", "--data", data],
        "model.pth?": [*command[:2], trained.work_dir, "--data", data],
        "is not the network of": ["test", "quick/hymambanet", *command[2:], "--data", data],
        "is not a config": ["test", trained.model, trained.config],
    }.items():
        assert cause in refusal(capsys, *words)
    assert snapshot(tmp_path) == before


def test_show_is_a_window_and_no_folder(trained, tmp_path, monkeypatch, capsys):
    from matplotlib import figure, pyplot

    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    words = ["test", trained.model, "--data", trained.data, "--work-dir", tmp_path / "run"]
    assert "needs a screen" in refusal(capsys, *words, "--show")
    assert "is for --show" in refusal(capsys, *words, "--wait-time", 1)
    shown = []
    monkeypatch.setattr(
        "matplotlib.backends.backend_agg.FigureCanvasAgg.required_interactive_framework", "headless"
    )
    monkeypatch.setattr(figure.Figure, "show", lambda self: None)
    monkeypatch.setattr(
        figure.Figure,
        "waitforbuttonpress",
        lambda self, seconds: shown.append((self.axes[0].get_title(), seconds)),
    )
    assert run(*words, "--show", "--wait-time", 0.5) == 0
    assert shown == [(f"val{n}", 0.5) for n in range(3)] and not pyplot.get_fignums()
