"""Train a network."""

import argparse

from mmengine.device import get_device

from .. import api
from ..config.load import DEFAULT_CONFIG
from ..utils.console import say
from ..utils.process import reuse_freed_memory
from ..utils.text import shell_command
from .options import add_run_options, keywords
from .printing import print_trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", default=DEFAULT_CONFIG,
        help=f"a config file, or a shipped name; default: {DEFAULT_CONFIG}",
    )  # fmt: skip
    parser.add_argument(
        "--size", nargs="+", metavar="SIZE",
        help="HEIGHT WIDTH for whole images, or native for crops; default: chosen from the data",
    )  # fmt: skip
    add_run_options(parser, "work_dirs/<config>_<data>")
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint")
    parser.add_argument("--amp", action="store_true", help="train in mixed precision")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")


def run(arguments: argparse.Namespace) -> int:
    if (arguments.device or get_device()) == "cpu":
        reuse_freed_memory()
    trained = api.train(**keywords(arguments))
    print_trained(trained)
    say("Test it: " + shell_command("mmseg-mamba", "test", trained.config, trained.model))
    return 0
