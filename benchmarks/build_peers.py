"""Builds mamba-ssm and causal-conv1d for one kind of GPU, into a folder for PYTHONPATH.

Their own setup compiles for nine architectures, and tries to download. This needs nvcc and ninja,
but no GPU and no network.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import torch
from torch.utils import cpp_extension

_EXTENSIONS = {"mamba_ssm": "selective_scan_cuda", "causal_conv1d": "causal_conv1d_cuda"}
# As both projects set them.
_TYPES = ("HALF", "BFLOAT16", "BFLOAT162")
_FLAGS = ["-O3", "--use_fast_math", "--expt-extended-lambda"] + [
    f"-U__CUDA_NO_{name}_{what}__" for name in _TYPES for what in ("OPERATORS", "CONVERSIONS")
]


def build(source: Path, out: Path) -> None:
    (package,) = [name for name in _EXTENSIONS if (source / name).is_dir()]
    files = [str(path) for path in source.glob("csrc/**/*.c*") if path.suffix in (".cu", ".cpp")]
    with tempfile.TemporaryDirectory() as scratch:
        module = cpp_extension.load(
            _EXTENSIONS[package], files, ["-O3"], _FLAGS, build_directory=scratch
        )
        shutil.copytree(source / package, out / package, dirs_exist_ok=True)
        shutil.copy(module.__file__, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, nargs="+", help="unpacked source releases")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--capability", help="such as 9.0; default: this machine's GPU")
    arguments = parser.parse_args()
    capability = arguments.capability or "{}.{}".format(*torch.cuda.get_device_capability())
    os.environ["TORCH_CUDA_ARCH_LIST"] = capability
    for source in arguments.sources:
        build(source, arguments.out)


if __name__ == "__main__":
    main()
