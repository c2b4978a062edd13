"""Among MMSeg's own scripts and parts."""

import sys
from pathlib import Path

import mmseg
import pytest
import yaml

from mmseg_mamba import Predictor
from mmseg_mamba.config.load import load_config, shipped_configs
from mmseg_mamba.model_file import read_checkpoint

from .helpers import run
from .programs import ROOT, shell

STOCK_TOOLS = Path(mmseg.__file__).parent / ".mim" / "tools"
RESNET = {"type": "ResNetV1c", "depth": 18, "base_channels": 8, "stem_channels": 8}
RESNET_WIDTHS = (8, 16, 32, 64)


def python(*words):
    return shell(sys.executable, *words)


def test_mmsegs_own_scripts_run_our_configs(trained, tmp_path):
    roots = [
        f"{use}_dataloader.dataset.data_root={trained.data}" for use in ("train", "val", "test")
    ]
    python(
        STOCK_TOOLS / "train.py", trained.config, "--work-dir", tmp_path, "--cfg-options", *roots
    )
    assert read_checkpoint(tmp_path / "model.pth")[0].classes == ["land", "water"]
    words = [trained.resolved, trained.model, "--work-dir", tmp_path, "--out", tmp_path / "masks"]
    shown = python(STOCK_TOOLS / "test.py", *words, "--tta")
    assert float(shown.rpartition(" mIoU: ")[2].split()[0]) > 80
    assert len(list(tmp_path.glob("masks/*.png"))) == 3


def train_and_predict(network, parts, trained, tmp_path):
    """`parts` replace those of a quick recipe."""
    config = load_config(f"quick/{network}", {"train_cfg.max_iters": 2})
    for name, part in {"auxiliary_head": None, **parts}.items():
        config.model[name] = part
    config.dump(tmp_path / "mixed.py")
    assert run("train", tmp_path / "mixed.py", "--data", trained.data, "--work-dir", tmp_path) == 0
    predictor = Predictor(tmp_path / "model.pth")
    assert predictor(trained.data / "images/val/val0.png").shape == (40, 48)
    assert all(
        predictor.card.network[name]["type"] == parts[name]["type"] for name in parts if parts[name]
    )


@pytest.mark.parametrize(
    ("network", "head", "widths"),
    [
        ("hymambanet", "UPerHead", (16, 32, 48, 64, 96)),
        ("ldmnet", "SegformerHead", (16, 32, 64, 256, 256)),
        ("hybridseg", "UPerHead", (32, 64, 96, 128)),
        ("mobilenetv2", "SegformerHead", (16, 24, 32, 96, 320)),
    ],
)
def test_our_backbones_under_mmsegs_heads(network, head, widths, trained, tmp_path):
    sizes = {"in_channels": widths, "in_index": list(range(len(widths))), "channels": 8}
    parts = {"neck": None, "decode_head": {"type": head, **sizes}}
    train_and_predict(network, parts, trained, tmp_path)


@pytest.mark.parametrize(
    ("neck", "head"),
    [
        ("HyMambaNeck", {"type": "HyMambaHead", "in_channels": RESNET_WIDTHS}),
        ("CrossScaleFusion", {"type": "GatedDecoderHead", "in_channels": RESNET_WIDTHS}),
        ("LDMNeck", {"type": "LDMHead", "in_channels": 8, "channels": 8}),
        (None, {"type": "UNetHead", "in_channels": RESNET_WIDTHS}),
    ],
)
def test_mmsegs_backbone_under_our_necks_and_heads(neck, head, trained, tmp_path):
    neck = neck and {"type": neck, "in_channels": RESNET_WIDTHS}
    parts = {"backbone": RESNET, "neck": neck, "decode_head": head}
    train_and_predict("mobilenetv2", parts, trained, tmp_path)


def test_the_model_index_lists_every_config():
    models = yaml.safe_load((ROOT / "model-index.yml").read_text())["Models"]
    assert {ROOT / model["Config"] for model in models} == set(shipped_configs().values())
