"""Our bases and MMSeg's, mixed as a researcher would, train and validate."""

from itertools import cycle, product

import pytest
import torch

import mmseg_mamba
from mmseg_mamba.config.load import dataset_of, load_config
from mmseg_mamba.model_file import read_model

from ..datasets import downloads
from ..helpers import make_folder, refusal, scene

OURS, MMSEGS = "mmseg_mamba::_base_/", "mmseg::_base_/"
MODELS = [
    OURS + f"models/{name}.py"
    for name in ("auto", "hymambanet-t", "ldmnet-t", "hybridseg-t", "mobilenetv2")
]
DATA = {
    MMSEGS + "datasets/ade20k.py": (downloads.make_ade20k, 150),
    MMSEGS + "datasets/cityscapes.py": (downloads.make_cityscapes, 19),
    OURS + "datasets/folder.py": (make_folder, 2),
}
SCHEDULES = (
    OURS + "schedules/quick.py",
    MMSEGS + "schedules/schedule_20k.py",
    OURS + "schedules/adam_200e.py",
)
RUNTIMES = MMSEGS + "default_runtime.py", OURS + "default_runtime.py"
PAIRS = [(model, data) for data in DATA for model in (*MODELS, MMSEGS + "models/fast_scnn.py")]
PAIRS += [(MMSEGS + "models/stdc.py", OURS + "datasets/folder.py")]
PAIRS += [(OURS + "models/pidnet.py", MMSEGS + "datasets/cityscapes.py")]
GRID = [
    (*pair, *rest)
    for pair, rest in zip(
        PAIRS, cycle([*product(SCHEDULES, RUNTIMES), (SCHEDULES[0], RUNTIMES[1])])
    )
]
SHRINK = """
for name in "train", "val", "test":
    _base_[f"{name}_dataloader"].update(num_workers=0, batch_size=1 + (name == "train"))
    for step in _base_[f"{name}_dataloader"].dataset.pipeline:
        step.update({key: (64, 64) for key in ("scale", "crop_size") if step.get(key)})
_base_.train_cfg.update({key: 2 for key in _base_.train_cfg if key.startswith(("max", "val"))})
if _base_.model.backbone.get("pretrained"):
    _base_.model.backbone.pretrained = False
del name, step
"""


@pytest.mark.parametrize(
    "bases", GRID, ids=lambda bases: "+".join(b.split("/")[-1][:-3] for b in bases)
)
def test_a_few_steps_and_a_validation(bases, tmp_path):
    make, classes = DATA[bases[1]]
    (config := tmp_path / "mine.py").write_text(f"_base_ = {list(bases)}\n{SHRINK}")
    run = mmseg_mamba.train(config, data=make(tmp_path / "data"), work_dir=tmp_path / "run")
    card, weights = read_model(run.model)
    assert len(card.classes) == classes and card.training["checkpoint"] == "best"
    assert list(run.model.parent.glob("*/vis_data/scalars.json"))
    assert load_config(run.config).custom_imports.imports == ["mmseg_mamba"]
    assert all(map(torch.all, map(torch.isfinite, weights.values())))
    assert mmseg_mamba.Predictor(run.model)(scene(0)[0]).shape == (40, 48)
    tested = mmseg_mamba.test(config, run.model, data=tmp_path / "data")
    assert tested["mIoU"] is not None


def test_class_weights_come_from_an_mmseg_datasets_masks(tmp_path):
    bases = [MODELS[-1], next(iter(DATA)), SCHEDULES[0], RUNTIMES[0]]
    (config := tmp_path / "mine.py").write_text(f"_base_ = {bases}\n{SHRINK}")
    data = downloads.make_ade20k(tmp_path / "data")
    resolved = load_config(mmseg_mamba.train(config, data=data, work_dir=tmp_path / "run").config)
    first, *absent, last = resolved.model.decode_head.loss_decode[0].class_weight
    assert last / first == pytest.approx(2**0.5) and not any(absent)


def test_a_shipped_config_is_inherited_by_its_short_name(tmp_path, capsys):
    (config := tmp_path / "mine.py").write_text(
        '_base_ = "mmseg_mamba::auto/small.py"\ntrain_pipeline = _base_.train_pipeline[:2]'
    )
    mine, shipped = load_config(config), load_config("auto/small")
    assert mine.model == shipped.model and len(dataset_of(mine.train_dataloader).pipeline) == 2
    config.write_text('_base_ = "mmseg_mamba::auto/smal.py"')
    assert "smal.py" in refusal(capsys, "train", config)


def test_an_mmseg_base_is_found_without_parsing_the_metafiles(tmp_path, monkeypatch):
    monkeypatch.delattr("mmengine.config.config._get_external_cfg_path")
    (config := tmp_path / "mine.py").write_text(f"_base_ = '{MMSEGS}models/fast_scnn.py'")
    model = load_config(config).model
    assert (model.backbone.type, model._scope_) == ("FastSCNN", "mmseg")
