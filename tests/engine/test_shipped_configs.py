"""Every shipped config takes a training and a test step, at a small size."""

import json
from functools import partial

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

from ..datasets import downloads
from ..datasets.test_loveda import make_loveda
from ..helpers import make_folder

SIZE = (64, 64)
MAKERS = {
    "loveda": partial(make_loveda, count=6),
    "mastr1325": downloads.make_mastr,
    "lars": downloads.make_lars,
    "usvinland": downloads.make_usvinland,
    "railsem19": downloads.make_railsem,
    "cityscapes": downloads.make_cityscapes,
}


def shrink(config):
    config.model.data_preprocessor.size = SIZE
    config.train_dataloader.batch_size = 2
    for loader in loaders_of(config):
        loader.num_workers = 0
        for step in dataset_of(loader).pipeline:
            step.update({key: SIZE for key in ("scale", "crop_size") if key in step})


FITTED = ("svm", "random-forest", "ndwi")  # see test_pixel_models.py


@pytest.mark.parametrize("name", [name for name in shipped_configs() if not name.endswith(FITTED)])
def test_takes_a_training_step(name, tmp_path):
    config = load_config(name)
    assert config.custom_imports.imports == ["mmseg_mamba"]
    make = next((make for key, make in MAKERS.items() if f"_{key}-" in name), make_folder)
    use_data(config, [str(make(tmp_path / "data"))])
    shrink(config)
    if "in1k" in name:
        config.model.backbone.pretrained = None  # see test_mobilenetv2.py
    config.work_dir = str(tmp_path / "run")
    runner = SegRunner.from_cfg(config)
    runner.model.init_weights()
    before = [value.clone() for value in runner.model.parameters()]
    batch = next(iter(runner.train_dataloader))
    optimiser = runner.build_optim_wrapper(config.optim_wrapper | {"accumulative_counts": 1})
    assert runner.model.train_step(batch, optimiser)["loss"].isfinite()
    assert not all(map(torch.equal, before, runner.model.parameters()))
    with torch.no_grad():
        (result,) = runner.model.eval().val_step(next(iter(runner.test_dataloader)))
    assert result.pred_sem_seg.shape == result.gt_sem_seg.shape
    assert json.dumps(runner._describe().as_meta())
