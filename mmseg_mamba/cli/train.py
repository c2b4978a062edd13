"""Train a network."""

import argparse

from mmengine.device import get_device

from .. import api
from ..utils.console import say
from ..utils.process import reuse_freed_memory
from ..utils.text import shell_command
from .options import add_run_options, keywords
from .printing import print_trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or a shipped name such as quick/hymambanet")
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
