import json
import runpy
import sys
import types
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
import torch

import mmseg_mamba
from mmseg_mamba import InputError, Predictor
from mmseg_mamba.config.load import load_config
from mmseg_mamba.model_file import build_network
from mmseg_mamba.models import VMamba

from ..datasets.downloads import make_ade20k
from ..helpers import make_folder, scene

SHORT = dict(out_indices=(0, 1))  # two stages stand for the four
ADE20K = "vmamba/vmamba-tiny_upernet_8xb2-160k_ade20k-512x512"


@pytest.fixture(scope="module")
def weights():
    return {name: value + 0.01 for name, value in VMamba(**SHORT).state_dict().items()}


def loaded(source, **settings):
    backbone = VMamba(pretrained=str(source), **(SHORT | settings))
    backbone.init_weights()
    return backbone.state_dict()


def as_the_single_file_has_them(weights):
    """And with linear layers as convolutions."""
    found = {}
    for name, value in weights.items():
        if name.endswith(("x_proj_weight", "dt_projs_weight")):
            name, value = name.removesuffix("_weight") + ".weight", value.flatten(0, 1)
        is_linear = value.ndim == 2 and name.endswith(".weight") and "layers" in name
        found[name] = value[..., None, None] if is_linear else value
    return found


def test_the_maps_are_those_of_the_official_code(real_data):
    folder = real_data.parent / "vmamba"
    stand_in, backbone = runpy.run_path(folder / "stand_in.py"), VMamba().eval()
    shapes = json.loads((folder / "tiny_shapes.json").read_text())
    assert {name: list(value.shape) for name, value in backbone.state_dict().items()} == shapes
    backbone.load_state_dict(stand_in["weights"](shapes))
    for keeps_gradients in False, True:
        with torch.set_grad_enabled(keeps_gradients):
            maps = backbone(stand_in["images"](72, 104))
        for ours, theirs in zip(maps, np.load(folder / "tiny_72x104.npz").values(), strict=True):
            np.testing.assert_allclose(ours.detach(), theirs, atol=1e-4)


@pytest.mark.parametrize(("arch", "millions"), [("tiny", 30), ("small", 50), ("base", 89)])
def test_sizes_are_the_authors(arch, millions):
    with torch.device("meta"):
        backbone = VMamba(arch)
    classifier = 1001 * backbone.out_channels[-1]
    assert round((sum(map(torch.numel, backbone.parameters())) + classifier) / 1e6) == millions


@pytest.mark.skipif(torch.__version__ < "2.6", reason="safe loading of the settings needs 2.6")
def test_an_imagenet_checkpoint_loads_with_its_training_state(weights, tmp_path, monkeypatch):
    module = types.ModuleType("yacs.config")
    module.CfgNode = type("CfgNode", (dict,), {"__module__": "yacs.config"})
    settings = module.CfgNode(MODEL=module.CfgNode(NAME="vssm"))
    vars(settings).update(__immutable__=True, __deprecated_keys__=set())
    stored = {name: value for name, value in weights.items() if "outnorm" not in name}
    stored |= {
        "classifier.head.weight": torch.ones(2, 2),
        "layers.2.blocks.0.norm.bias": torch.ones(2),
    }
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "yacs", types.ModuleType("yacs"))
        patch.setitem(sys.modules, "yacs.config", module)
        torch.save({"model": stored, "config": settings, "optimizer": {}}, tmp_path / "a.pth")
    found = loaded(tmp_path / "a.pth")
    assert all(torch.equal(found[name], weights[name]) == ("outnorm" not in name) for name in found)
    assert loaded(tmp_path / "a.pth", in_channels=5)["patch_embed.0.weight"].shape[1] == 5


def test_an_mmseg_checkpoint_in_the_other_spelling_loads_from_a_url(weights, tmp_path, monkeypatch):
    stored = {f"backbone.{k}": v for k, v in as_the_single_file_has_them(weights).items()}
    torch.save({"state_dict": stored | {"decode_head.a": torch.ones(1)}}, tmp_path / "a.pth")
    (tmp_path / "b.pth").write_text("<html>")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        loaded(f"{url}/a.pth")
        for name in "bc":
            with pytest.raises(InputError, match=f"{name}.pth can't be downloaded"):
                loaded(f"{url}/{name}.pth")
        server.shutdown()
    torch.testing.assert_close(loaded(f"{url}/a.pth"), weights)


def test_weights_that_do_not_fit_or_could_run_code_are_refused(weights, tmp_path):
    path, name = tmp_path / "a.pth", "layers.1.blocks.1.op.Ds"
    for cause, stored in {
        f"it lacks {name}": {key: value for key, value in weights.items() if key != name},
        "it also has layers.1.blocks.2": weights | {"layers.1.blocks.2.op.Ds": weights[name]},
        "it also has pos_embed": weights | {"pos_embed": weights[name]},
        "could run code": {"model": weights, "config": print},
    }.items():
        torch.save(stored, path)
        with pytest.raises(InputError, match=cause):
            loaded(path)
    torch.save(weights, path)
    with pytest.raises(InputError, match="is not VMamba small: its layers"):
        loaded(path, arch="small")


def test_a_whole_ade20k_checkpoint_is_tested_as_it_is(tmp_path):
    stored = build_network(load_config(ADE20K).model, ADE20K).state_dict()
    assert stored["decode_head.fpn_bottleneck.conv.weight"].shape[:2] == (512, 2048)
    torch.save({"meta": {}, "state_dict": as_the_single_file_has_them(stored)}, tmp_path / "a.pth")
    (config := tmp_path / "small_images.py").write_text(
        f'_base_ = "mmseg_mamba::{ADE20K}.py"\n'
        "test_pipeline = _base_.test_pipeline\ntest_pipeline[1]['scale'] = (64, 64)"
    )
    data = make_ade20k(tmp_path / "data")
    assert mmseg_mamba.test(config, tmp_path / "a.pth", data=data, work_dir=tmp_path)["images"] == 1


def test_it_trains_under_autos_decoder_and_exports(weights, tmp_path):
    torch.save(weights, source := tmp_path / "a.pth")
    options = {
        "model.backbone.pretrained": str(source), "model.backbone.out_indices": (0, 1),
        "train_cfg.max_iters": 3, "train_dataloader.batch_size": 2,
    }  # fmt: skip
    data = make_folder(tmp_path / "data")
    model = mmseg_mamba.train(
        "auto/vmamba", data=data, work_dir=tmp_path / "run", cfg_options=options
    ).model
    source.unlink()
    with pytest.raises(InputError, match="has another backbone"):
        options |= {
            "model.backbone.arch": "small",
            "model.backbone.pretrained": None,
            "load_from": str(model),
        }
        mmseg_mamba.train("auto/vmamba", data=data, work_dir=tmp_path / "b", cfg_options=options)
    assert Predictor(model)(scene(0)[0]).shape == (40, 48)
    pytest.importorskip("onnxruntime")
    if torch.__version__ >= "2.8":
        assert mmseg_mamba.export(model, out=tmp_path / "a.onnx", size=(64, 64)).agreement >= 0.999
