"""timm's encoders as backbones, with weights from files so that nothing is downloaded."""

import sys

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

import mmseg_mamba
from mmseg_mamba import InputError, Predictor
from mmseg_mamba.config.load import load_config
from mmseg_mamba.model_file import build_network
from mmseg_mamba.models.backbones import TimmEncoder

from ..helpers import make_folder, refusal, run, scene

ATTO = "convnext_atto.d2_in1k"
SHORT = ["train_cfg.max_iters=2", "train_dataloader.batch_size=2"]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def fail(*arguments, **options):
        raise ConnectionError("no network")

    monkeypatch.setattr("timm.models._hub.hf_hub_download", fail)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "atto.safetensors"
    save_file(timm.create_model(ATTO, ls_init_value=0.3).state_dict(), path)
    return path


@pytest.mark.parametrize("bands", [1, 3, 6])
def test_the_weights_give_timms_own_maps_on_any_bands(weights, bands):
    encoder = TimmEncoder(ATTO, bands, str(weights), max_stride=16, detail_channels=8)
    encoder.init_weights()
    grey = torch.randn(1, 1, 64, 96)
    reference = timm.create_model(ATTO, checkpoint_path=weights)
    expected = reference.forward_intermediates(grey.expand(1, 3, -1, -1), intermediates_only=True)
    detail, *maps = encoder(grey.expand(1, bands, -1, -1))
    assert encoder.out_channels == [8, 40, 80, 160] and detail.shape == (1, 8, 32, 48)
    assert_close(maps, expected[:3], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "name", ["resnet10t", "mobilenetv3_small_050", "swin_tiny_patch4_window7_224", "test_vit"]
)
def test_the_neck_and_head_read_any_encoders_widths(name):
    config = load_config("auto/small", {"model.backbone.model_name": name})
    with torch.no_grad():
        assert build_network(config.model, name)(torch.randn(1, 3, 64, 96)).shape == (1, 2, 64, 96)


@pytest.mark.parametrize(
    "parts",
    [
        dict(neck=None, decode_head=dict(type="FCNHead", channels=8)),
        dict(neck=None, decode_head=dict(type="UPerHead", channels=8, in_index=[1, 2, 3])),
        dict(neck=dict(type="HyMambaNeck"), decode_head=dict(type="HyMambaHead")),
        dict(neck=dict(type="CrossScaleFusion"), decode_head=dict(type="GatedDecoderHead")),
    ],
)
def test_other_necks_and_heads_read_the_widths_too(parts):
    model = {**load_config("auto/small").model, **parts}
    model["decode_head"]["num_classes"] = 3
    assert build_network(model, "")(torch.randn(1, 3, 64, 64)).shape[1] == 3


def test_the_default_trains_and_its_model_needs_no_config_and_no_download(weights, tmp_path):
    data, model = make_folder(tmp_path / "data"), tmp_path / "run/model.pth"
    words = ["train", "--data", data, "--work-dir", model.parent, "--cfg-options", *SHORT]
    assert run(*words, f"model.backbone.pretrained={weights}") == 0
    training = Predictor(model).card.training
    assert (training["config"], training["pretrained"]) == ("small", ["atto.safetensors"])
    assert Predictor(model)(scene(0)[0]).shape == (40, 48)
    assert run("test", model, "--data", data) == 0

    (model.parent / "iter_2.pth").rename(model.parent / "iter_1.pth")
    assert run(*words, "--resume") == 0
    assert run(*words, f"load_from={model}", "--work-dir", tmp_path / "tuned") == 0


def test_any_model_is_tested_without_its_config(trained, tmp_path):
    reports = [
        mmseg_mamba.test(*config, trained.model, data=trained.data, work_dir=tmp_path)
        for config in ([], [trained.config])
    ]
    assert reports[0]["confusion_matrix"] == reports[1]["confusion_matrix"]
    with pytest.raises(InputError, match="Give the checkpoint"):
        mmseg_mamba.test(trained.config)


def test_weights_that_cant_be_had_stop_the_run(tmp_path, capsys):
    words = ["train", "--data", make_folder(tmp_path / "data"), "--work-dir", tmp_path / "run"]
    message = refusal(capsys, *words)
    assert f"timm/{ATTO}" in message and "model.backbone.pretrained=" in message
    other = tmp_path / "other.safetensors"
    save_file({"weight": torch.ones(3)}, other)
    for setting, cause in {
        f"pretrained={other}": "does not hold the weights",
        "pretrained=nowhere.pth": "no file of weights nowhere.pth",
        "model_name=convnext_nope": "convnext_nope",
    }.items():
        assert cause in refusal(capsys, *words, "--cfg-options", f"model.backbone.{setting}")
    assert not list(tmp_path.glob("run/*.pth"))


def test_a_missing_timm_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match="torchvision that goes with torch"):
        TimmEncoder(ATTO)


@pytest.mark.parametrize(
    "settings",
    [
        dict(model_name="local-dir:weights"),
        dict(model_name="resnet18", options=dict(checkpoint_path="weights.pth")),
    ],
)
def test_building_an_encoder_reads_nothing(settings):
    with pytest.raises(InputError, match="outside source"):
        TimmEncoder(**settings)
