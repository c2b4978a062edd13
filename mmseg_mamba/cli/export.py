"""Export a model to ONNX, and check it against PyTorch."""

import argparse
from pathlib import Path

from .. import api
from ..utils.console import say
from .options import add_import_option, keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a model.pth")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"),
        help="fix every shape, and run the network at this size",
    )  # fmt: skip
    parser.add_argument("--for", dest="target", choices=["deepness"], help="the QGIS plugin")
    add_import_option(parser)


def run(arguments: argparse.Namespace) -> int:
    size, nodes, agreement = api.export(**keywords(arguments))
    say(
        f"Wrote {arguments.out}: {nodes} nodes, with the network at {size[0]}x{size[1]}. On a new "
        f"input it agrees with PyTorch on {agreement:.2%} of the pixels."
    )
    return 0
