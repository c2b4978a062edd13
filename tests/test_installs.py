"""The package as others install it: outside the checkout, by pip or mim, in old workspaces too."""

import json
import os
import runpy
import shutil
import site
import sys
import venv
from importlib.metadata import version
from pathlib import Path

import pytest

from mmseg_mamba.config.load import shipped_configs
from mmseg_mamba.model_file import read_checkpoint

from .helpers import WATER_YAML, make_folder
from .programs import NETWORKS, ON_LOOPBACK, ROOT, free_port, shell

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")

OLD = ["python=3.10", "pytorch=2.1.*=cpu*", "mmcv=2.1.*=cpu*", "pip"]
SHORT = ["--cfg-options", "train_cfg.max_iters=2", "train_dataloader.batch_size=2"]
MIM_CONFIG = "mobilenetv2_1xb10-20e_water-224x224.py"  # mim finds it by this name
LOAD_CONFIGS = """
from mmseg_mamba.config.load import load_config, shipped_configs
for name in {names}:
    print(load_config(name).filename)
"""


class Workspace:
    """An environment that can't see the checkout, and a folder in which its commands run."""

    def __init__(self, folder):
        self.folder, self.prefix = folder, folder / "env"
        self.data = make_folder(folder / "data", yaml=WATER_YAML + "resize: [64, 64]")

    def __call__(self, program, *words):
        env = ON_LOOPBACK | {
            "PYTHONPATH": "",
            "PYTEST_ADDOPTS": "",
            "PATH": f"{self.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "MMCV_BASE_URL": self.folder.as_uri(),  # or mim would ask OpenMMLab's server for wheels
        }
        return shell(self.prefix / "bin" / program, *words, env=env, cwd=self.folder)

    def pip(self, *words):
        return self("python", "-m", "pip", *words)

    def packages(self):
        listed = self.pip("list", "--format=freeze").splitlines()
        return {line for line in listed if "==" in line}

    def check_configs(self, names):
        shown = self("python", "-c", LOAD_CONFIGS.format(names=list(names)))
        found = [line for line in shown.splitlines() if "mmseg_mamba/.mim/configs" in line]
        assert len(found) == len(names) and all(path.startswith(str(self.prefix)) for path in found)

    def check_demo(self):
        shown = self("mmseg-mamba", "demo", "--iterations", 2)
        assert (self.folder / shown.rpartition("Overlay: ")[2].strip()).is_file()

    def check_mim(self):
        self("mim", "search", "mmseg-mamba", "--local", "--json", "index.json")
        assert len(json.loads((self.folder / "index.json").read_text())["config"]) == len(
            shipped_configs()
        )
        for launcher in "none", "pytorch":
            words = ["--data", self.data, "--work-dir", launcher, "--launcher", launcher]
            words += ["--gpus", 2, "--port", free_port()]
            short = ["--cfg-options", "train_cfg.max_epochs=1", "train_dataloader.batch_size=2"]
            self("mim", "train", "mmseg-mamba", MIM_CONFIG, *words, *short)
            trained = [f"{launcher}/resolved_config.py", "--checkpoint", f"{launcher}/model.pth"]
            self("mim", "test", "mmseg-mamba", *trained, *words)
            found = json.loads((self.folder / launcher / "metrics.json").read_text())
            assert (found["images"], found["effective_batch"]) == (3, 2 + 2 * (launcher != "none"))


@pytest.fixture
def source(tmp_path):
    """What a clone would hold."""
    clutter = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "build", "dist", "work_dirs", "data"
    )
    return shutil.copytree(ROOT, tmp_path / "source", ignore=clutter)


@pytest.fixture
def workspace(tmp_path):
    """It borrows this environment's packages, all but ours, since torch takes gigabytes."""
    made, borrowed = Workspace(tmp_path), tmp_path / "borrowed"
    venv.create(made.prefix, symlinks=True)
    borrowed.mkdir()
    for path in (path for folder in site.getsitepackages() for path in Path(folder).glob("*")):
        if "mmseg_mamba" not in path.name and not (borrowed / path.name).exists():
            (borrowed / path.name).symlink_to(path)
    (own,) = made.prefix.glob("lib/*/site-packages")
    (own / "borrowed.pth").write_text(f"import site; site.addsitedir({str(borrowed)!r})")
    yield made
    shutil.rmtree(made.prefix)


@pytest.fixture
def old_workspace(tmp_path):
    """Python 3.10, torch 2.1 with NumPy 1, and compiled mmcv 2.1."""
    assert shutil.which("micromamba"), "This check needs micromamba on PATH."
    made = Workspace(tmp_path)
    channel = ["--override-channels", "-c", "conda-forge"]
    shell("micromamba", "create", "-y", "-p", made.prefix, *channel, *OLD)
    made.pip("install", "mmsegmentation==1.2.2")
    yield made
    shutil.rmtree(made.prefix)


def build(kind, source):
    shell(
        sys.executable, "-c", f"import setuptools.build_meta as m; m.build_{kind}('..')", cwd=source
    )
    shutil.rmtree(source)


def test_a_wheel(workspace, source, tmp_path, monkeypatch):
    monkeypatch.setenv("MMSEG_MAMBA_SCAN", "torch")  # the next test compiles the installed kernels
    build("wheel", source)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    workspace.pip("install", "--no-index", wheel)
    workspace.check_configs(["quick/ldmnet", "quick/segformer"])
    workspace.check_demo()


@pytest.mark.workspace
@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_an_sdist_or_a_git_url(workspace, source, tmp_path, kind):
    if kind == "sdist":
        build("sdist", source)
        workspace.pip("install", *tmp_path.glob("*.tar.gz"))
    else:
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        for words in ["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]:
            shell("git", *words, cwd=source)
        workspace.pip("install", f"git+{source.as_uri()}")
        shutil.rmtree(source)
    workspace.check_configs(shipped_configs())
    workspace.check_demo()


@pytest.mark.workspace
def test_mim_beside_mmcv_lite(workspace, source):
    workspace.pip("install", "openmim")
    workspace.pip("install", "setuptools>=70,<82")  # as the manual says
    workspace("mim", "install", "--no-deps", source)
    workspace.check_mim()


@pytest.mark.workspace
def test_mim_beside_compiled_mmcv(old_workspace, source):
    old_workspace.pip("install", "openmim")
    old_workspace("mim", "install", source)
    assert not any(line.startswith("mmcv-lite") for line in old_workspace.packages())
    old_workspace.check_mim()


@pytest.mark.workspace
def test_an_mmpretrain_backbone_under_our_heads(workspace, source, tmp_path):
    # mmpretrain does not declare torchvision, and a newer one would bring its own torch.
    workspace.pip("install", source, "mmpretrain", "torchvision", f"torch=={version('torch')}")
    widths = (96, 192, 384, 768)
    for head in "UNetHead", "GatedDecoderHead":
        (tmp_path / f"{head}.py").write_text(
            f"_base_ = {str(ROOT / 'configs/quick/mobilenetv2.py')!r}\n"
            "custom_imports = dict(imports=['mmseg_mamba', 'mmpretrain.models'])\n"
            "model = dict(\n"
            "    backbone=dict(_delete_=True, type='mmpretrain.ConvNeXt', arch='tiny',\n"
            "        out_indices=(0, 1, 2, 3), gap_before_final_norm=False),\n"
            f"    decode_head=dict(type={head!r}, in_channels={widths}))\n"
        )
        words = ["--data", workspace.data, "--work-dir", head]
        workspace("mmseg-mamba", "train", f"{head}.py", *words, *SHORT)
        assert "mIoU" in workspace("mmseg-mamba", "test", f"{head}.py", f"{head}/model.pth", *words)
        words = [workspace.data / "images/val", "--import", "mmpretrain.models"]
        workspace("mmseg-mamba", "predict", f"{head}/model.pth", *words, "--out", f"{head}/masks")
        assert len(list(tmp_path.glob(f"{head}/masks/*.png"))) == 3


@pytest.mark.workspace
def test_an_old_workspace_keeps_its_packages_and_trains(old_workspace, source, tmp_path):
    before = old_workspace.packages()
    for held in "torch==2.1.", "numpy==1.", "mmcv==2.1.", "mmsegmentation==":
        assert any(line.startswith(held) for line in before)
    old_workspace.pip("install", source)
    after = old_workspace.packages()
    assert before <= after
    assert not any(line.startswith(("mmcv-lite", "mmengine=")) for line in after - before)
    old_workspace("python", "-c", "import mmcv._ext, torch; torch.ones(1).numpy()")

    old_workspace.check_configs(shipped_configs())
    old_workspace.check_demo()
    for network in NETWORKS:
        words = ["train", f"quick/{network}", "--data", old_workspace.data, "--work-dir", network]
        words += [*SHORT, "default_hooks.checkpoint.interval=1"]
        old_workspace("mmseg-mamba", *words)
        (tmp_path / network / "iter_2.pth").unlink()
        assert "iter_1.pth" in old_workspace("mmseg-mamba", *words, "--resume")
        assert read_checkpoint(tmp_path / network / "iter_2.pth")[0].training["iteration"] == 2

    old_workspace.pip("install", "pytest")
    shutil.rmtree(source / "mmseg_mamba")
    stored = ["-k", "stored_model", source / "tests/test_model_file.py"]
    assert "5 passed" in old_workspace("python", "-m", "pytest", "-q", *stored)


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        ({}, ["torch>=2.1", "timm>=1.0.11"]),
        ({"torch": "2.5.1", "torchvision": "0.20.1"}, ["torch>=2.1", "timm>=1.0.11"]),
        ({"torch": "2.5.1"}, ["torch>=2.1", "timm>=1.0.11", "torch==2.5.1", "torchvision==0.20.*"]),
        ({"torch": "2.9.1+cpu"}, ["torch>=2.1"]),
    ],
)
def test_timm_never_brings_another_torch(monkeypatch, present, expected):
    monkeypatch.setattr("setuptools.setup", lambda **settings: None)
    requirements = runpy.run_path(str(ROOT / "setup.py"))["runtime_requirements"]
    monkeypatch.setitem(requirements.__globals__, "installed", lambda: present)
    assert [line for line in requirements() if line.startswith(("torch", "timm"))] == expected
