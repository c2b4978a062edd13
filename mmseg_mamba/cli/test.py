"""Score a checkpoint for mIoU and FPS."""

import argparse
from pathlib import Path

from .. import api
from ..utils.console import say
from .options import add_fast_path_options, add_run_options, keywords
from .printing import print_tested, tested_part


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help="the config that trained it; may be left out")
    parser.add_argument("checkpoint", type=Path, help="such as work_dirs/<run>/model.pth")
    add_run_options(parser, "the checkpoint's run")
    parser.add_argument("--split", help="a split, or all; default: test if it has labels, else val")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the predicted masks")
    parser.add_argument("--show-dir", type=Path, metavar="DIR", help="write overlay pictures")
    parser.add_argument("--show", action="store_true", help="show each overlay in a window")
    parser.add_argument("--wait-time", type=float, metavar="SECONDS", help="for --show; default: 2")
    parser.add_argument("--tta", action="store_true", help="average over flips and three scales")
    add_fast_path_options(parser)


def run(arguments: argparse.Namespace) -> int:
    report = api.test(**keywords(arguments))
    if report["metrics_file"]:
        print_tested(report)
    else:  # only the main process prints, so there were no labels
        title = tested_part(report)
        written = arguments.out or arguments.show_dir
        say(f"{title}, has no labels to score." + f" Wrote {written}" * bool(written))
    return 0
