"""A setting that the user gave takes effect, or is refused."""

import pytest

import mmseg_mamba
from mmseg_mamba import InputError
from mmseg_mamba.config.load import load_config, shipped_configs, use_data
from mmseg_mamba.config.resolve import resolve

from ..helpers import WATER_YAML, make_folder, refusal
from ..scenes import PONDS, photo_of, save_scene, water_of

PRE, STEPS = "model.data_preprocessor", "train_dataloader.dataset.pipeline"


def steps(config, loader="train_dataloader"):
    return {step.type: step for step in config[loader].dataset.pipeline}


def fitted(tmp_path, options, yaml="", child=""):
    path = tmp_path / "child.py"
    path.write_text(f"_base_ = {str(shipped_configs()['quick/hymambanet'])!r}\n{child}")
    config = load_config(path, options)
    use_data(config, [make_folder(tmp_path / "data", yaml=WATER_YAML + yaml)])
    return resolve(config).spec, config


@pytest.mark.parametrize(
    ("given", "holds"),
    [
        ([{f"{PRE}.std": [7.0]}], lambda spec, _: spec.std == [7.0] and spec.mean[0] > 100),
        ([{f"{PRE}.bgr_to_rgb": False}], lambda spec, _: spec.bgr and spec.mean[0] < spec.mean[2]),
        ([{f"{PRE}.size": (32, 32)}], lambda spec, _: spec.tile == (32, 32)),
        (
            [{f"{PRE}.size": (96, 96)}, "resize: [32, 40]"],
            lambda _, config: config.model.data_preprocessor.size == (96, 96),
        ),
        (
            [{f"{STEPS}.0.bands": [3, 1]}],
            lambda spec, config: (
                spec.bands == steps(config, "val_dataloader")["LoadBands"].bands == [3, 1]
                and config.model.backbone.in_channels == len(spec.mean) == 2
            ),
        ),
        (
            [{f"{STEPS}.2.crop_size": (256, 256)}, "resize: [512, 640]"],
            lambda spec, config: steps(config)["RandomCrop"].crop_size == (256, 256),
        ),
        (
            [{"model.test_cfg.mode": "whole"}, "resize: [32, 40]"],
            lambda spec, config: spec.resize == [32, 40] and "AlignedResize" in steps(config),
        ),
        (
            [{"train_pipeline.3.prob": 0.9}],
            lambda _, config: steps(config)["RandomFlip"].prob == 0.9,
        ),
        (
            [{}, "", "train_pipeline = _base_.train_pipeline[:3] + [dict(type='PackSegInputs')]"],
            lambda _, config: "RandomFlip" not in steps(config),
        ),
        (
            [{}, "", "train_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))"],
            lambda _, config: "RandomFlip" not in steps(config),
        ),
    ],
)
def test_it_takes_effect(tmp_path, given, holds):
    assert holds(*fitted(tmp_path, *given))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([{f"{STEPS}.0.bands": [3, 1]}, "bands: [1, 2]"], "Leave out one"),
        ([{f"{PRE}.size": (16, 16), f"{STEPS}.2.crop_size": (32, 32)}], "can only pad"),
        ([{f"{PRE}.std": [1.0, 2.0]}], "std has 2 values"),
    ],
)
def test_it_is_refused(tmp_path, given, cause):
    with pytest.raises(InputError, match=cause):
        fitted(tmp_path, *given)


def test_the_test_loaders_split_and_other_options_make_another_test(trained, tmp_path):
    def tested(**options):
        return mmseg_mamba.test(
            trained.resolved, trained.model, work_dir=tmp_path, cfg_options=options
        )

    assert tested()["split"] == "val"
    assert tested(**{"model.decode_head.threshold": 0.9})["cfg_options"] == {
        "model.decode_head.threshold": "0.9"
    }
    assert (tmp_path / "metrics.1.json").is_file()
    assert tested(**{"test_dataloader.dataset.split": "train"})["images"] == 6


def test_options_that_would_do_nothing_are_refused(trained, tmp_path, capsys):
    scene = save_scene(tmp_path / "a.tif", photo_of(water_of(PONDS)))
    for cause, words in {
        "leave gaps": ["predict", trained.model, scene, "--out", tmp_path / "o", "--stride", 99],
        "leave out --amp": ["train", "quick/svm", "--amp", "--work-dir", tmp_path / "run"],
        "needs a config": ["info", "--cfg-options", "model.neck=None"],
        "from the checkpoint": [
            *("test", trained.resolved, trained.model),
            *("--cfg-options", "test_pipeline.1.scale=(8,8)"),
        ],
    }.items():
        assert cause in refusal(capsys, *words)
