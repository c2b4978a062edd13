"""Cut scenes and their labels into a dataset folder."""

import argparse
import math
from pathlib import Path

from ..console import Meter, print_table, say
from ..datasets.from_scenes import tile_scenes
from ..datasets.scene_labels import SceneLabels
from ..datasets.splits import USUAL_SPLITS
from ..errors import InputError
from .common import rasters_in, shell_command
from .labels import add_label_options, label_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option(
        "scenes", type=Path, nargs="+", metavar="scene", help="GeoTIFFs, folders or quoted globs"
    )
    option("--out", type=Path, required=True, metavar="DIR", help="the folder to make")
    option("--size", type=int, default=256, metavar="PIXELS", help="a tile's side; default: 256")
    option(
        "--split", type=float, nargs=3, default=[6, 2, 2], metavar=("TRAIN", "VAL", "TEST"),
        help="their shares; default: 6 2 2",
    )  # fmt: skip
    option("--seed", type=int, default=0, help="for dealing blocks to splits")
    add_label_options(parser)


def run(arguments: argparse.Namespace) -> int:
    are_shares = all(0 <= share < math.inf for share in arguments.split) and arguments.split[0]
    if arguments.size < 1 or arguments.seed < 0 or not are_shares:
        raise InputError(
            "--size and the training share of --split must be above 0, and all numbers finite "
            "and not negative."
        )
    shares = {
        name: share for name, share in zip(USUAL_SPLITS, arguments.split, strict=True) if share
    }
    labels = SceneLabels(label_options(arguments))
    scenes = [s for s in rasters_in(arguments.scenes) if s.resolve() != arguments.labels.resolve()]
    if not scenes:
        raise InputError("No scene is given, other than the labels.")
    with Meter("Tile", 1) as meter:

        def on_progress(done: int, total: int) -> None:
            meter.total = total
            meter.update(done)

        counts = tile_scenes(
            scenes, labels, arguments.out, arguments.size, shares, arguments.seed, on_progress
        )
    rows = [(split, [found["tiles"], *found["pixels"].values()]) for split, found in counts.items()]
    print_table("Split", ["tiles", *(f"{name} pixels" for name in labels.names)], rows)
    for name in labels.names:
        if not any(found["pixels"][name] for found in counts.values()):
            say(f"No pixel is labelled {name!r}. Check its values in --classes.")
    say(
        "Train: "
        + shell_command("mmseg-mamba", "train", "quick/mobilenetv2", "--data", arguments.out)
    )
    return 0
