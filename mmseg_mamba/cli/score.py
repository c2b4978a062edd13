"""Score predicted maps against reference labels."""

import argparse
from pathlib import Path

from .. import api
from ..utils.console import print_table
from .options import add_label_options, keywords
from .printing import print_json, print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("maps", type=Path, nargs="+", metavar="map", help="GeoTIFFs of class ids")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_label_options(parser)


def run(arguments: argparse.Namespace) -> int:
    report = api.score(**keywords(arguments))
    if arguments.json:
        print_json(report)
        return 0
    print_report("Within the labelled area", report)
    if report["areas"]:
        rows = [(name, list(areas.values())) for name, areas in report["areas"].items()]
        print_table("Area", ["reference ha", "predicted ha", "error ha", "error %"], rows, digits=4)
    return 0
