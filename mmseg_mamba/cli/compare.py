"""Compare tested runs on one HTML page."""

import argparse
from pathlib import Path

from .. import api
from ..config.work_dir import METRICS_FILE
from ..utils.console import print_table, say
from ..utils.text import shell_command
from .options import keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "work_dirs", nargs="+", type=Path, metavar="WORK_DIR",
        help=f"a run that has been tested, or a file such as its {METRICS_FILE}",
    )  # fmt: skip
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.html", help="FILE.csv goes beside it"
    )
    parser.add_argument(
        "--class", dest="class_name", metavar="NAME",
        help="test the images' IoU for this class; default: the mean over their classes",
    )  # fmt: skip


def run(arguments: argparse.Namespace) -> int:
    groups, tests, warnings, page, table = api.compare(**keywords(arguments))
    rows = [
        (f"{row.number} {row.name}", [len(row.runs), str(row.score("mIoU")), str(row.score("FPS"))])
        for row in groups
    ]
    print_table("Network", ("Runs", "mIoU", "FPS"), rows)
    for test in tests:
        pair = f"{test.first.name} against {test.second.name}"
        say(f"{pair}: {test.verdict} (Wilcoxon, corrected p = {test.corrected_p:.3g})")
    for warning in warnings:
        say(f"Warning: {warning}")
    for tested in (tested for group in groups for tested in group.runs if not tested.per_image):
        command = shell_command("mmseg-mamba", "test", *tested.test_arguments)
        say(f"{tested.label} has no per-image results. For pictures and p-values: {command}")
    say(f"Page: {page}\nTable: {table}")
    return 0
