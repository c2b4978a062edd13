"""Score predicted maps against reference labels."""

import argparse
import json
from pathlib import Path

from ..console import print_table, say
from ..evaluation.maps import score_maps
from .common import rasters_in
from .labels import add_label_options, label_options
from .scores import print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("maps", type=Path, nargs="+", metavar="map", help="GeoTIFFs of class ids")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_label_options(parser)


def run(arguments: argparse.Namespace) -> int:
    maps = [path for path in rasters_in(arguments.maps) if not path.stem.endswith("_confidence")]
    report = score_maps(maps or arguments.maps, label_options(arguments))
    if arguments.json:
        say(json.dumps(report, indent=1))
        return 0
    print_report("Within the labelled area", report)
    if report["areas"]:
        rows = [(name, list(areas.values())) for name, areas in report["areas"].items()]
        print_table("Area", ["reference ha", "predicted ha", "error ha", "error %"], rows, digits=4)
    return 0
