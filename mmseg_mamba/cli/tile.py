"""Cut scenes and their labels into a dataset folder."""

import argparse
from pathlib import Path

from .. import api
from ..utils.console import print_table, say
from ..utils.text import shell_command
from .options import add_band_options, add_cloud_options, add_label_options, keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("scenes", type=Path, nargs="+", metavar="scene", help="rasters, folders or quoted globs")
    option("--out", type=Path, required=True, metavar="DIR", help="the folder to make")
    option("--size", type=int, default=256, metavar="PIXELS", help="a tile's side; default: 256")
    option(
        "--split", type=float, nargs=3, default=[6, 2, 2], metavar=("TRAIN", "VAL", "TEST"),
        help="their shares; default: 6 2 2",
    )  # fmt: skip
    option("--seed", type=int, default=0, help="for assigning blocks to splits")
    add_band_options(parser)
    add_cloud_options(option)
    add_label_options(parser)


def run(arguments: argparse.Namespace) -> int:
    counts = api.tile(**keywords(arguments))
    names = list(counts["train"]["pixels"])
    rows = [(split, [row["tiles"], *row["pixels"].values()]) for split, row in counts.items()]
    print_table("Split", ["tiles", *(f"{name} pixels" for name in names)], rows)
    for name in names:
        if not any(row["pixels"][name] for row in counts.values()):
            say(f"No pixel is labelled {name!r}. Check its values in --classes.")
    command = shell_command("mmseg-mamba", "train", "--data", arguments.out)
    say(f"Train: {command}")
    return 0
