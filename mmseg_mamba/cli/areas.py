"""Measure each class in each district, field or reservoir."""

import argparse
from pathlib import Path

from .. import api
from ..utils.console import print_table, say
from ..utils.text import printable
from .options import keywords

_MOST_SHOWN = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("maps", type=Path, nargs="+", metavar="map", help="maps, folders or quoted globs")
    option("--by", type=Path, required=True, metavar="POLYGONS", help="the districts")
    option("--field", metavar="NAME", help="the field with their names; default: their numbers")
    option("--layer", metavar="NAME", help="if the file has several")
    option("--out", type=Path, required=True, metavar="FILE.csv")


def run(arguments: argparse.Namespace) -> int:
    table, plot, rows = api.areas(**keywords(arguments))
    shown = [
        (
            printable(row["name"]),
            [row["date"] or row["map"], row["class"], row["hectares"], 100 * row["unseen_share"]],
        )
        for row in rows[:_MOST_SHOWN]
    ]
    print_table("District", ["map", "class", "hectares", "unseen %"], shown)
    say(f"Wrote {len(rows)} rows to {table}" + (f", and {plot}" if plot else ""))
    if not plot and len({row["date"] for row in rows}) > 1:
        say("There is no plot, since some maps have no date, or share a month or a year.")
    return 0
