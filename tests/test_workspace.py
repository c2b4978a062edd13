"""Other ways in: the scripts, MMSeg's own scripts, and a built wheel."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import mmseg
import pytest
import yaml

from mmseg_mamba.engine.configs import shipped_configs
from mmseg_mamba.model_file import read_checkpoint

ROOT = Path(__file__).parents[1]
STOCK_TOOLS = Path(mmseg.__file__).parent / ".mim" / "tools"


def python(*words, **options):
    result = subprocess.run(
        [sys.executable, *map(str, words)], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result.stdout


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


def test_two_processes_train_and_score_as_one(trained, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    common = ["--data", trained.data, "--work-dir", tmp_path, "--launcher", "pytorch"]
    on_cpu = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    python(*torchrun, ROOT / "tools/train.py", trained.config, *common, env=on_cpu)
    python(
        *torchrun,
        ROOT / "tools/test.py",
        trained.config,
        tmp_path / "model.pth",
        "--precision=float32",  # as in validation
        *common,
        env=on_cpu,
    )
    found = json.loads((tmp_path / "metrics.json").read_text())
    assert (found["images"], found["effective_batch"]) == (3, 8)
    assert found["mIoU"] == pytest.approx(
        read_checkpoint(tmp_path / "model.pth")[0].training["val_mIoU"]
    )


def test_a_wheel_is_pure_python_and_finds_its_configs_outside_the_checkout(tmp_path):
    clutter = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "build", "work_dirs", "data"
    )
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=clutter)
    python("-c", "import setuptools.build_meta as m; m.build_wheel('..')", cwd=source)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = (
        "import mmseg_mamba.engine.configs as c; print(c.load_config('quick/hymambanet').filename)"
    )
    assert python("-c", code, cwd=tmp_path / "site").startswith(
        str(tmp_path / "site/mmseg_mamba/.mim")
    )


def test_the_model_index_lists_every_config():
    models = yaml.safe_load((ROOT / "model-index.yml").read_text())["Models"]
    assert {ROOT / model["Config"] for model in models} == set(shipped_configs().values())
