"""What pyproject.toml can't say: requirements that depend on the workspace, and mim's files."""

import importlib.metadata
import re
import shutil
import site
import sysconfig
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
EXTRAS = ("classic", "cuda", "dev", "onnx", "pretrain", "ray")

# Packages that supply the same modules under another name. Installing ours over one would break it.
STAND_INS = {
    "mmcv-lite": {"mmcv", "onedl-mmcv"},
    "mmengine": {"mmengine-lite", "onedl-mmengine"},
    "mmsegmentation": {"onedl-mmsegmentation"},
}


def requirements(name: str) -> list[str]:
    lines = (ROOT / "requirements" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def site_folders() -> list[str]:
    """The workspace's, which pip's build isolation hides from `sys.path`."""
    return [sysconfig.get_path("purelib"), sysconfig.get_path("platlib"), *site.getsitepackages()]


def installed() -> dict[str, str]:
    found = importlib.metadata.distributions(path=site_folders())
    return {(each.metadata["Name"] or "").lower().replace("_", "-"): each.version for each in found}


def runtime_requirements() -> list[str]:
    present = installed()
    supplied = {name for name, others in STAND_INS.items() if present.keys() & others}
    is_workspace = "mmengine" in present or "mmengine" in supplied
    if is_workspace and int(present.get("setuptools", "0").partition(".")[0]) >= 82:
        supplied.add("setuptools")  # it keeps its own: our commands do without pkg_resources
    lines = [
        line for line in requirements("runtime") if re.split(r"[<>=;]", line)[0] not in supplied
    ]
    # timm needs torchvision, which needs one exact torch. pip must not replace the workspace's.
    if "torch" in present and "torchvision" not in present:
        release = re.fullmatch(r"2\.(\d+)\.(\d+)", present["torch"])
        if release:
            lines += [f"torch=={release[0]}", f"torchvision==0.{int(release[1]) + 15}.*"]
        else:  # a build such as 2.9.1+cpu, which no torchvision on PyPI works with
            lines = [line for line in lines if not line.startswith("timm")]
    # A new OpenCV would pull in NumPy 2, which breaks a torch or mmcv that was built for NumPy 1.
    if present.get("numpy", "").startswith("1."):
        lines.append("numpy<2")
    # It comes with MMEngine, but not with mmengine-lite, which is what conda-forge has.
    has_opencv = any(any(Path(folder).glob("cv2*")) for folder in site_folders())
    if "mmengine-lite" in present and not has_opencv:
        lines.append("opencv-python-headless")
    return lines


class BuildWithMimFiles(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        target = Path(self.build_lib, "mmseg_mamba", ".mim")
        shutil.rmtree(target, ignore_errors=True)
        for folder in "configs", "tools":
            shutil.copytree(
                ROOT / folder, target / folder, ignore=shutil.ignore_patterns("__pycache__")
            )
        shutil.copy(ROOT / "model-index.yml", target)


setup(
    install_requires=runtime_requirements(),
    extras_require={name: requirements(name) for name in EXTRAS},
    cmdclass={"build_py": BuildWithMimFiles},
)
