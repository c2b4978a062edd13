"""Train, test and predict on generated images; nothing is downloaded."""

import argparse
from pathlib import Path

from mmengine.device import get_device

from .. import api
from ..utils.console import say
from ..utils.process import reuse_freed_memory
from .options import add_device_option, keywords
from .printing import print_predicted, print_tested, print_trained


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="default: work_dirs/demo")
    parser.add_argument("--iterations", type=int, default=200, help="default: 200")
    add_device_option(parser)


def run(arguments: argparse.Namespace) -> int:
    say("These pictures are generated: the scores show that the code runs, and nothing more.")
    if (arguments.device or get_device()) == "cpu":
        reuse_freed_memory()
    trained, report, predictions = api.demo(**keywords(arguments))
    overlay = predictions.results[0].files["overlay"]
    print_trained(trained)
    print_tested(report)
    print_predicted(predictions, overlay.parent)
    say(f"Overlay: {overlay}")
    return 0
