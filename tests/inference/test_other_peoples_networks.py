"""What is deployed is what was validated, whatever a network does."""

import copy
import multiprocessing
import os
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from mmcv.cnn import ConvModule
from mmseg.registry import MODELS
from PIL import Image
from torch import nn
from torch.testing import assert_close

import mmseg_mamba
from mmseg_mamba import InputWarning, Predictor
from mmseg_mamba.config.load import load_config
from mmseg_mamba.inference.backends import torch as torch_backend
from mmseg_mamba.input_spec import InputSpec
from mmseg_mamba.model_file import ModelCard, build_network, read_model
from mmseg_mamba.models.data_preprocessor import BandPreProcessor
from mmseg_mamba.models.decode_heads import UNetHead

from ..helpers import save, scene
from ..scenes import save_scene


class ShiftedNorm(nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x).abs() + 1


class Quirky(nn.Module):
    def __init__(self, quirk):
        super().__init__()
        self.quirk, conv = quirk, nn.Conv2d(3, 3, 3, padding=1)
        norm = ShiftedNorm(3) if quirk == "norm subclass" else nn.BatchNorm2d(3)
        conv = nn.utils.weight_norm(conv) if quirk == "weight_norm" else conv
        self.layers, self.block = nn.Sequential(conv, norm, nn.ReLU()), ConvModule(3, 3, 1)
        self.again = conv if quirk == "shared" else nn.Identity()
        if quirk == "hook":
            conv.register_forward_hook(lambda module, inputs, out: out.sin())

    def forward(self, x):
        x = self.layers[0](x) + self.layers(x) if self.quirk == "indexed" else self.layers(x)
        x = self.block(self.again(x))
        return (self.block.conv(x) if self.quirk == "called twice" else x,)


class Inverting(BandPreProcessor):
    def forward(self, data, training=False):
        data = super().forward(data, training)
        return data | {"inputs": -data["inputs"]}


@pytest.mark.parametrize(
    "quirk",
    ["weight_norm", "shared", "hook", "norm subclass", "preprocessor", "indexed", "called twice"],
)
def test_the_fast_path_gives_the_plain_networks_logits(monkeypatch, quirk):
    for part in Quirky, Inverting:
        monkeypatch.setitem(MODELS.module_dict, part.__name__, part)
    kind = "Inverting" if quirk == "preprocessor" else "BandPreProcessor"
    network = dict(
        type="EncoderDecoder",
        data_preprocessor=dict(type=kind, mean=[99.0], std=[50.0], bgr_to_rgb=True),
        backbone=dict(type="Quirky", quirk=quirk),
        decode_head=dict(type="FCNHead", in_channels=3, channels=8, num_classes=3),
    )
    plain, image = build_network(network, ""), scene(0)[0]
    with torch.no_grad():
        for name, value in plain.state_dict().items():
            value += torch.rand_like(value) if "running" in name or name[-2:] == "_g" else 0
        plain.backbone.block.conv.bias.copy_(torch.tensor([-0.2, 0.3, -0.5]))
        bgr = torch.from_numpy(image[..., ::-1].copy()).permute(2, 0, 1)
        expected = plain(plain.data_preprocessor({"inputs": [bgr]})["inputs"])
    card = ModelCard(network, list("abc"), [], InputSpec().with_mmseg_settings(network))
    for optimize in True, False:
        backend = Predictor.from_card(
            card, plain.state_dict(), "", "cpu", optimize=optimize
        ).backend
        with warnings.catch_warnings(record=True) as said, torch.inference_mode():
            warnings.simplefilter("always")
            assert_close(backend(backend.prepare([image])), expected)
        falls_back = optimize and quirk in ("indexed", "called twice")
        assert any("unoptimised" in str(warning.message) for warning in said) == falls_back
        assert (backend.network is backend.plain) == (falls_back or not optimize)


def test_a_half_type_that_drifts_is_given_up(trained, monkeypatch):
    monkeypatch.setattr(torch_backend, "native_half_types", lambda device: ["bfloat16"])
    card, weights = read_model(trained.model)
    card.training["half_precision"] = {"bfloat16": True}
    predictor, image = Predictor.from_card(card, weights, "m", "cpu"), scene(0)[0]
    expected = Predictor(trained.model, "cpu", precision="float32")(image)
    predictor(image)
    assert predictor.backend.precision == "bfloat16"
    half = predictor.backend.eager
    predictor.backend.eager = lambda inputs: -half(inputs)
    with pytest.warns(InputWarning, match="float32 from here on"):
        masks = [predictor(image) for _ in range(3)]
    assert predictor.backend.precision == "float32" and np.array_equal(masks[-1], expected)


def test_a_users_part_of_our_name_wins_only_in_their_config(trained, tmp_path, monkeypatch):
    theirs = type("UNetHead", (UNetHead,), {})
    monkeypatch.setattr(MODELS, "_module_dict", dict(MODELS.module_dict))
    MODELS.register_module(module=theirs)
    ours = load_config("quick/mobilenetv2").model
    assert type(build_network(ours, "").decode_head) is UNetHead
    stored = Predictor(Path(__file__).parents[1] / "stored/format_1/mobilenetv2.pth")
    assert type(stored.backend.plain.decode_head) is UNetHead
    options = {"model.decode_head.type": "UNetHead", "train_cfg.max_iters": 1}
    run = mmseg_mamba.train(
        trained.config, data=trained.data, work_dir=tmp_path, cfg_options=options
    )
    assert type(Predictor(run.model).backend.plain.decode_head) is theirs


def test_a_predictor_can_be_pickled_and_copied(trained):
    predictor, image = Predictor(trained.model, bands=[1, 2, 3]), scene(0)[0]
    mask = predictor(image)
    for twin in pickle.loads(pickle.dumps(predictor)), copy.deepcopy(predictor):
        assert np.array_equal(twin(image), mask) and twin.adapter == predictor.adapter


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_after_a_fork_it_predicts_or_raises(trained):
    predictor, image = Predictor(trained.model, "cpu"), scene(0)[0]
    mask = predictor(image)

    def child():
        try:
            os._exit(0 if np.array_equal(predictor(image), mask) else 1)
        except mmseg_mamba.InputError as error:
            os._exit(0 if "spawn" in str(error) else 2)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    process.kill()
    assert process.exitcode == 0


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    from mmseg_mamba.ops.cpu.numba_bridge import kernel

    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert kernel()(lambda x: x + 1)(1) == 2


def test_python_and_the_command_give_the_same_warnings(trained, tmp_path):
    dark = scene(0)[0] // 8
    for path in save(tmp_path / "a.png", dark), save_scene(tmp_path / "b.tif", dark):
        with pytest.warns(InputWarning, match="averages") as of_predictor:
            Predictor(trained.model)(path)
        with pytest.warns(InputWarning) as of_command:
            mmseg_mamba.predict(trained.model, path, out=tmp_path / "out")
        assert (
            len(
                {
                    tuple(str(w.message) for w in said if w.category is InputWarning)
                    for said in (of_predictor, of_command)
                }
            )
            == 1
        )


def test_a_pil_image_is_turned_as_its_file_is(trained, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path, predictor = save(tmp_path / "a.png", scene(0)[0], exif=exif), Predictor(trained.model)
    assert predictor(path).shape == (48, 40)
    assert np.array_equal(predictor(Image.open(path)), predictor(path))
