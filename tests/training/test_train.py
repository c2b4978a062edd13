import json
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from mmengine.device import get_device
from torch import nn

import mmseg_mamba
from mmseg_mamba import Predictor
from mmseg_mamba.datasets import FolderDataset
from mmseg_mamba.io.checkpoints import load_safely
from mmseg_mamba.model_file import read_checkpoint
from mmseg_mamba.models.losses import ClassDiceLoss
from mmseg_mamba.ops import choose_backend
from mmseg_mamba.training.norm_statistics import FirstStatisticsHook

from ..config.test_resolve import make_rasters
from ..helpers import WATER_YAML, make_folder, refusal, run, snapshot


@pytest.fixture
def data(tmp_path):
    return make_folder(tmp_path / "data")


@pytest.fixture
def command(tiny_config, data, tmp_path):
    return ["train", tiny_config, "--data", data, "--work-dir", tmp_path / "run"]


def test_the_console_is_short_and_the_log_is_full(tiny_config, data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run("train", tiny_config, "--data", data) == 0
    shown = capsys.readouterr()
    assert len(shown.out.splitlines()) < 10 and not shown.err
    assert "6 train, 3 val" in shown.out and "val mIoU" in shown.out
    assert f"{choose_backend(get_device())} scan" in shown.out
    (log,) = (tmp_path / "work_dirs/tiny_data").glob("*/*.log")
    assert "HyMambaEncoder" in log.read_text()


def test_model_pth_is_the_best_on_validation(trained):
    (scalars,) = trained.work_dir.glob("*/vis_data/scalars.json")
    lines = [json.loads(line) for line in scalars.read_text().splitlines()]
    scores = {line["step"]: line["mIoU"] for line in lines if "mIoU" in line}
    facts = read_checkpoint(trained.model)[0].training
    assert (facts["checkpoint"], facts["iteration"]) == ("best", max(scores, key=scores.get))


def test_without_validation_it_is_the_last(command, data, tmp_path):
    shutil.rmtree(data / "images/val")
    assert run(*command) == 0
    facts = read_checkpoint(tmp_path / "run/model.pth")[0].training
    assert (facts["checkpoint"], facts["iteration"]) == ("last", 4)


def test_new_batch_norms_start_from_the_first_batch_and_loaded_ones_go_on():
    network = nn.Sequential(nn.BatchNorm2d(3), nn.BatchNorm2d(3), nn.BatchNorm2d(3))
    new, loaded, frozen = network
    loaded.running_var.fill_(2)
    frozen.eval()
    hook, runner = FirstStatisticsHook(), SimpleNamespace(model=network)
    batch = 5 + 0.05 * torch.randn(4, 3, 8, 8)
    hook.before_train(runner)
    for step in range(2):
        for norm in network:
            norm(batch)
        hook.after_train_iter(runner, step)
    variance = batch.var((0, 2, 3))
    torch.testing.assert_close(new.running_mean, batch.mean((0, 2, 3)))
    torch.testing.assert_close(new.running_var, variance)
    torch.testing.assert_close(loaded.running_var, 0.81 * 2 + 0.19 * variance)
    assert frozen.running_var.eq(1).all()


def test_a_short_run_of_ldmnet_predicts_what_it_has_learnt(tmp_path):
    data = make_folder(tmp_path / "data", yaml=WATER_YAML + "resize: [64, 64]")
    options = {"train_cfg.max_iters": 20, "train_dataloader.batch_size": 4}
    trained = mmseg_mamba.train("quick/ldmnet", data=data, work_dir=tmp_path, cfg_options=options)
    assert read_checkpoint(trained.model)[0].training["val_mIoU"] > 60


def test_the_same_seed_gives_the_same_bits(command, tmp_path):
    # A GPU adds in any order unless it is told not to.
    strict = ["--cfg-options", f"randomness.deterministic={get_device() == 'cuda'}"]
    try:
        assert run(*command, *strict) == run(*command[:-1], tmp_path / "again", *strict) == 0
    finally:
        torch.use_deterministic_algorithms(False)
    first, second = (read_checkpoint(tmp_path / name / "model.pth")[1] for name in ("run", "again"))
    assert all(map(torch.equal, first.values(), second.values()))


def test_amp_workers_and_many_bands(tiny_config, tmp_path):
    data, work_dir = make_rasters(tmp_path / "data", "bands: [4, 1]"), tmp_path / "run"
    options = ["--amp", "--cfg-options", "train_dataloader.num_workers=1"]
    assert run("train", tiny_config, "--data", data, "--work-dir", work_dir, *options) == 0
    predictor = Predictor(work_dir / "model.pth")
    assert predictor.card.training["precision"] in ("bfloat16", "float16")
    assert predictor(data / "images/0.tif").shape == (40, 48) and len(predictor.classes) == 3


def test_compile_keeps_the_weights_names(command, tmp_path):
    assert run(*command, "--compile", "--cfg-options", "compile.backend=eager") == 0
    assert Predictor(tmp_path / "run/model.pth").classes == ["land", "water"]


@pytest.mark.parametrize("native", [[], ["bfloat16"]])
def test_amp_warns_where_it_is_emulated(command, native, monkeypatch, capsys):
    monkeypatch.setattr("mmseg_mamba.training.amp.native_half_types", lambda device: native)
    assert run(*command, "--amp") == 0
    assert ("Leave out --amp" in capsys.readouterr().out) == (not native)


def test_a_finished_run_is_not_overwritten(trained, data, capsys):
    before = snapshot(trained.work_dir)
    words = ["train", trained.config, "--data", data, "--work-dir", trained.work_dir]
    assert "--resume" in refusal(capsys, *words)
    assert snapshot(trained.work_dir) == before


def test_resuming_goes_on_in_place_without_loading_past_batches(command, tmp_path, monkeypatch):
    loaded, prepare = [], FolderDataset.prepare_data

    def record(dataset, index):
        if dataset.split == "train":
            loaded.append(index)
        return prepare(dataset, index)

    monkeypatch.setattr(FolderDataset, "prepare_data", record)
    options = ["--cfg-options", "default_hooks.checkpoint.interval=2"]
    assert run(*command, *options) == 0
    whole, expected = loaded.copy(), load_safely(tmp_path / "run/iter_4.pth")
    loaded.clear()
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    (moved / "iter_4.pth").unlink()
    (moved / "last_checkpoint").write_text(str(tmp_path / "run/iter_2.pth"))
    stored = load_safely(moved / "iter_2.pth")
    stored["meta"]["config"] = "raise SystemExit('the stored config ran')"
    torch.save(stored, moved / "iter_2.pth")

    assert run(*command[:-1], moved, "--resume", *options) == 0
    assert loaded == whole[8:]
    assert load_safely(moved / "iter_4.pth")["param_schedulers"] == expected["param_schedulers"]


def test_resuming_on_other_classes_changes_nothing(command, data, tmp_path, capsys):
    assert run(*command) == 0
    before = {path: path.read_bytes() for path in (tmp_path / "run").glob("*.p*")}
    (data / "dataset.yaml").write_text(WATER_YAML.replace("water", "ice"))
    assert "other data" in refusal(capsys, *command, "--resume")
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("option", ["train_cfg.max_iters=8", "optim_wrapper.optimizer.lr=0.5"])
def test_resuming_with_another_schedule_is_refused(command, capsys, option):
    assert run(*command) == 0
    assert "schedule was made for" in refusal(capsys, *command, "--resume", "--cfg-options", option)


@pytest.mark.parametrize("start", ["model.pth", "iter_40.pth"])
def test_a_fine_tune_resumes_from_its_own_checkpoint(command, trained, tmp_path, capsys, start):
    options = ["--cfg-options", f"load_from={trained.work_dir / start}"]
    assert run(*command, *options) == run(*command, "--resume", *options) == 0
    assert f"Resuming from {tmp_path / 'run/iter_4.pth'}" in capsys.readouterr().out


def test_fine_tuning_on_more_bands_adapts_the_stem(tiny_config, trained, tmp_path, capsys):
    words = ["--data", make_rasters(tmp_path / "data"), "--work-dir", tmp_path / "run"]
    assert run("train", tiny_config, *words, "--cfg-options", f"load_from={trained.model}") == 0
    shown = capsys.readouterr().out
    assert "4 band(s): backbone.stem.conv.weight; not loaded: decode_head.conv_seg.weight" in shown


def test_a_resolved_config_does_not_train_on_other_data(command, trained, capsys):
    assert "learnt from" in refusal(capsys, "train", trained.resolved, *command[2:])


def test_a_model_of_folders_with_different_bands_asks_which(command, data, tmp_path):
    other = make_folder(tmp_path / "bgr", yaml=WATER_YAML + "bands: [3, 2, 1]", seed=1)
    assert run(*command, "--data", data, other) == 0
    with pytest.raises(ValueError, match="--bands"):
        Predictor(tmp_path / "run/model.pth")
    assert (
        Predictor(tmp_path / "run/model.pth", bands=[3, 2, 1])(other / "images/val/val0.png").ndim
        == 2
    )


def test_wrong_flags(command, capsys):
    assert "torchrun" in refusal(capsys, *command, "--launcher", "pytorch")
    assert "cuda:99" in refusal(capsys, *command, "--device", "cuda:99")
    with pytest.raises(SystemExit):
        run(*command, "--cfg-options", "train_cfg.max_iters")
    assert "KEY=VALUE" in capsys.readouterr().err


def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_checkpoint(
    command, tmp_path, monkeypatch, capsys
):
    factors = iter([1, 1, torch.nan])
    monkeypatch.setattr(
        ClassDiceLoss, "of_batch", lambda _, logits, *r: logits.mean() * next(factors)
    )
    message = refusal(capsys, *command, "--cfg-options", "default_hooks.checkpoint.interval=1")
    assert "iteration 3: decode.loss_dice is not finite" in message
    assert (tmp_path / "run/last_checkpoint").read_text().endswith("iter_2.pth")


def test_fine_tuning_reports_what_it_loaded(command, trained, tmp_path, capsys):
    assert run(*command, "--cfg-options", f"load_from={trained.model}") == 0
    assert "100.0% of the weights" in capsys.readouterr().out
    assert read_checkpoint(tmp_path / "run/model.pth")[0].training["pretrained"] == ["model.pth"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("train_cfg.max_iter=5", "max_iter"),
        ("model.backbone.type=Nope", "Nope is not in"),
        ("model.neck.fusion.mixer.orders=[spiral]", "spiral"),
        ("optim_wrapper.optimizer.type=Adamm", "Adamm"),
        ("train_pipeline.99.prob=1", "train_pipeline.99"),
        ("max_iters=5", "as in train_cfg.max_iters"),
        ("train_cfg.max_iters=0", "from 1"),
        ("train_cfg.val_interval=0", "from 1"),
        ("train_cfg.max_epochs=3", "train_cfg.max_iters alone"),
        ("load_from=nowhere.pth", "nowhere.pth"),
    ],
)
def test_a_wrong_setting_is_named(command, tmp_path, capsys, option, cause):
    assert cause in refusal(capsys, *command, "--cfg-options", option)
    assert not list(tmp_path.glob("run/*.p*"))


def test_wrong_names_paths_and_labels_leave_nothing_behind(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert "Did you mean quick/hymambanet?" in refusal(capsys, "train", "quick/hymamba")
    assert "--data" in refusal(capsys, "train", "quick/hymambanet")
    assert "nowhere is missing" in refusal(capsys, "train", "quick/hymambanet", "--data", "nowhere")
    assert "Did you mean data?" in refusal(capsys, "train", "quick/hymambanet", "--data", ".")
    (tmp_path / "broken.py").write_text("model = (")
    assert "broken.py can't be loaded" in refusal(capsys, "train", "broken.py")
    (tmp_path / "parts_of_mine.py").write_text("import not_installed")
    (tmp_path / "mine.py").write_text("custom_imports = dict(imports=['parts_of_mine'])")
    monkeypatch.syspath_prepend(tmp_path)
    assert "No module named 'not_installed'" in refusal(capsys, "train", "mine.py")
    (data / "dataset.yaml").write_text("classes: {land: 1, water: 255}")
    assert "train0.png holds 0" in refusal(capsys, "train", "quick/hymambanet", "--data", data)
    assert not (tmp_path / "work_dirs").exists()


@pytest.mark.parametrize("validates", [True, False])
def test_with_ema_the_model_holds_the_averaged_weights(tiny_config, data, tmp_path, validates):
    if not validates:
        shutil.rmtree(data / "images/val")
    options = {"custom_hooks": [dict(type="EMAHook", momentum=0.2)]}
    trained = mmseg_mamba.train(
        tiny_config, data=data, work_dir=tmp_path / "run", cfg_options=options
    )
    checkpoint, weights = (
        load_safely(tmp_path / "run/iter_4.pth"),
        read_checkpoint(trained.model)[1],
    )
    name = "decode_head.conv_seg.weight"
    assert torch.equal(weights[name], checkpoint["state_dict"][name])  # where MMEngine saves them
    assert not torch.equal(weights[name], checkpoint["ema_state_dict"][f"module.{name}"])


def test_pretrained_weights_that_fit_nothing_are_refused(command, trained, capsys):
    init = "model.backbone.init_cfg"
    options = ["--cfg-options", f"{init}.type=Pretrained", f"{init}.checkpoint={trained.model}"]
    assert "fits 0% of the weights" in refusal(capsys, *command, *options)
    assert run(*command, *options, f"{init}.prefix=backbone.") == 0
    assert "Loaded 100.0%" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("head", "advice"),
    [
        (dict(type="PSPHead", norm_cfg=dict(type="SyncBN")), None),
        (
            dict(type="FCNHead", loss_decode=dict(type="OhemCrossEntropy")),
            "HardPixelCrossEntropyLoss",
        ),
    ],
)
def test_mmsegs_heads_train_on_a_batch_of_one_or_name_our_part(
    tiny_config, data, tmp_path, head, advice
):
    head = dict(head, _delete_=True, in_channels=8, channels=8)
    options = {"model.decode_head": head, "train_dataloader.batch_size": 1}
    with pytest.raises(ValueError, match=advice) if advice else nullcontext():
        mmseg_mamba.train(tiny_config, data=data, work_dir=tmp_path / "run", cfg_options=options)
        assert Predictor(tmp_path / "run/model.pth")(data / "images/val/val0.png").shape == (40, 48)
