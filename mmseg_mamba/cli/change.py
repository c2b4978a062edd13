"""Map what was gained, lost and kept between two maps."""

import argparse
from pathlib import Path

from .. import api
from ..utils.console import print_table, say
from .options import add_simplify_option, keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("before", type=Path, help="the earlier map")
    option("after", type=Path, help="the later map")
    option("--out", type=Path, required=True, metavar="DIR", help="where results go")
    option("--min-size", type=int, default=0, metavar="PIXELS", help="remove smaller specks")
    option("--no-polygons", dest="polygons", action="store_false", help="leave out change.gpkg")
    add_simplify_option(option)


def run(arguments: argparse.Namespace) -> int:
    found = api.change(**keywords(arguments))
    rows = [
        (name, [row["pixels"], row["hectares"]])
        for name, row in zip(found.hectares, found.rows, strict=False)
        if row["pixels"] or len(found.rows) <= 5
    ]
    print_table("Ground", ["pixels", "hectares"], rows, digits=4)
    say(f"Wrote {', '.join(sorted(map(str, found.files.values())))}")
    return 0
