"""Export a model to ONNX, and check it against PyTorch."""

import argparse
from pathlib import Path

from ..console import say
from ..errors import InputError
from ..inference.export import export_onnx
from .common import add_import_option, import_modules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a model.pth")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"),
        help="fix every shape, and run the network at this size",
    )  # fmt: skip
    add_import_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.size and min(arguments.size) < 1:
        raise InputError("--size must be at least 1 by 1.")
    import_modules(arguments.modules)
    size, nodes, agreement = export_onnx(
        arguments.model, arguments.out, arguments.size and tuple(arguments.size)
    )
    say(
        f"Wrote {arguments.out}: {nodes} nodes, with the network at {size[0]}x{size[1]}. On a new "
        f"input it agrees with PyTorch on {agreement:.2%} of the pixels."
    )
    return 0
