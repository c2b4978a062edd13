"""Every shipped config takes a training and a validation step, at a small size."""

import json

import pytest
import torch

from mmseg_mamba.engine import SegRunner
from mmseg_mamba.engine.configs import (
    dataset_of,
    load_config,
    loaders_of,
    shipped_configs,
    use_data,
)

from ..datasets.test_loveda import make_loveda
from ..helpers import make_folder

SIZE = (64, 64)


def shrink(config):
    config.model.data_preprocessor.size = SIZE
    config.train_dataloader.batch_size = 2
    for loader in loaders_of(config):
        loader.num_workers = 0
        for step in dataset_of(loader).pipeline:
            step.update({key: SIZE for key in ("scale", "crop_size") if key in step})


@pytest.mark.parametrize("name", shipped_configs())
def test_takes_a_training_step(name, tmp_path):
    config = load_config(name)
    assert config.custom_imports.imports == ["mmseg_mamba"]
    data = (
        make_loveda(tmp_path / "data", count=6) if "loveda" in name else make_folder(tmp_path / "d")
    )
    use_data(config, [str(data)])
    shrink(config)
    config.work_dir = str(tmp_path / "run")
    runner = SegRunner.from_cfg(config)
    runner.model.init_weights()
    before = [value.clone() for value in runner.model.parameters()]
    batch = next(iter(runner.train_dataloader))
    optimiser = runner.build_optim_wrapper(config.optim_wrapper | {"accumulative_counts": 1})
    assert runner.model.train_step(batch, optimiser)["loss"].isfinite()
    assert not all(map(torch.equal, before, runner.model.parameters()))
    with torch.no_grad():
        (result,) = runner.model.eval().val_step(next(iter(runner.val_dataloader)))
    assert result.pred_sem_seg.shape == result.gt_sem_seg.shape
    assert json.dumps(runner._describe().as_meta())
