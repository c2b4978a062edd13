"""Every shipped config takes a training and a test step, at a small size."""

import fnmatch
import json
from functools import cache, partial

import pytest
import torch

from mmseg_mamba.config.load import dataset_of, load_config, loaders_of, shipped_configs, use_data
from mmseg_mamba.model_file import build_network, pretrained_sources
from mmseg_mamba.training import SegRunner

from ..datasets import downloads
from ..datasets.test_loveda import make_loveda
from ..helpers import make_folder

SIZE = (64, 64)
HEAVY = ("hybridseg/", "vmamba/", "baselines/pspnet", "baselines/deeplab", "baselines/unet")
PAPERS = ("hymambanet", "ldmnet-s", "hybridseg")
MAKERS = {
    "loveda": partial(make_loveda, count=6),
    "mastr1325": downloads.make_mastr,
    "lars": downloads.make_lars,
    "usvinland": downloads.make_usvinland,
    "railsem19": downloads.make_railsem,
    "ade20k": downloads.make_ade20k,
    "cityscapes": downloads.make_cityscapes,
}


def shrink(config, size):
    config.model.data_preprocessor.size = size
    config.train_dataloader.batch_size = 2
    for loader in loaders_of(config):
        loader.num_workers = 0
        for step in dataset_of(loader).pipeline:
            step.update({key: size for key in ("scale", "crop_size") if key in step})


@cache
def papers_config(recipe):
    names = (f"{network.removesuffix('-s')}/{network}_{recipe}" for network in PAPERS)
    return load_config(next(name for name in names if name in shipped_configs()))


def recipe_of(config):
    """All but the network, and the edge labels that PIDNet needs."""
    found, model = config.to_dict(), config.model
    steps = found["train_dataloader"]["dataset"]["pipeline"]
    steps[:] = [step for step in steps if step["type"] != "GenerateEdge"]
    return [
        *(found[key] for key in ("train_dataloader", "test_dataloader", "train_cfg")),
        *(found[key] for key in ("optim_wrapper", "param_scheduler")),
        *(model.data_preprocessor.get(key) for key in ("size", "mean", "std")),
        *(model.decode_head.get(key) for key in ("num_classes", "out_channels")),
        model.test_cfg.mode,
        pretrained_sources(model),
    ]


FITTED = ("svm", "random-forest", "ndwi")  # see test_pixel_models.py


@pytest.mark.parametrize("name", [name for name in shipped_configs() if not name.endswith(FITTED)])
def test_takes_a_training_step(name, tmp_path):
    config = load_config(name)
    assert config.custom_imports.imports == ["mmseg_mamba"]
    if name.startswith("baselines/"):
        assert recipe_of(config) == recipe_of(papers_config(name.partition("_")[2]))
    for step in dataset_of(config.train_dataloader).pipeline:
        if step["type"].endswith("Resize"):
            assert step.get("resize_type", step["type"]) == "AlignedResize"
    make = next((make for key, make in MAKERS.items() if f"_{key}-" in name), make_folder)
    use_data(config, [str(make(tmp_path / "data"))])
    shrink(config, (32, 32) if name.startswith(HEAVY) else SIZE)
    if config.model.backbone.get("pretrained"):
        config.model.backbone.pretrained = None  # see test_mobilenetv2.py and test_timm_encoder.py
    config.work_dir = str(tmp_path / "run")
    runner = SegRunner.from_cfg(config)
    runner.model.init_weights()
    before = [value.clone() for value in runner.model.parameters()]
    batch = next(iter(runner.train_dataloader))
    optimiser = runner.build_optim_wrapper(runner.cfg.optim_wrapper | {"accumulative_counts": 1})
    assert runner.model.train_step(batch, optimiser)["loss"].isfinite()
    assert not all(map(torch.equal, before, runner.model.parameters()))
    with torch.no_grad():
        (result,) = runner.model.eval().val_step(next(iter(runner.test_dataloader)))
    assert result.pred_sem_seg.shape == result.gt_sem_seg.shape
    assert json.dumps(runner._describe().as_meta())


@pytest.mark.parametrize("name", fnmatch.filter(shipped_configs(), "quick/*-loss"))
def test_a_peer_with_our_loss_has_all_of_it(name):
    ours, peers = (
        load_config(config).model.decode_head.loss_decode
        for config in (f"quick/{name.split('-')[1]}", name)
    )
    assert all(loss in peers for loss in ours)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("hymambanet", {"model.neck.fusion.depth": 0}),
        ("ldmnet", {"model.neck.scan": None}),
        ("hybridseg", {"model.backbone.backbone.block.mixer": None}),
    ],
)
def test_the_documented_option_switches_mamba_off(name, option):
    for options in {}, option:
        network = build_network(load_config(f"quick/{name}", options).model, name)
        assert any("A_log" in key for key in network.state_dict()) == (not options)
    assert network(torch.rand(1, 3, *SIZE)).isfinite().all()
