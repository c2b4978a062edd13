"""Score predicted maps against reference labels or points."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import api
from ..utils.console import print_table, say, shown
from .options import add_label_options, keywords
from .printing import print_json, print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("maps", type=Path, nargs="+", metavar="map", help="GeoTIFFs of class ids")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--crs", help="of reference points in a table, such as EPSG:32633")
    add_label_options(parser)


def run(arguments: argparse.Namespace) -> int:
    report = api.score(**keywords(arguments))
    if arguments.json:
        print_json(report)
        return 0
    if "estimates" in report:
        _print_points(report)
        return 0
    print_report("Within the labelled area", report)
    if report["areas"]:
        rows = [(name, list(areas.values())) for name, areas in report["areas"].items()]
        print_table("Area", ["reference ha", "predicted ha", "error ha", "error %"], rows, digits=4)
    return 0


def _print_points(report: Mapping[str, Any]) -> None:
    def with_interval(figures: Mapping[str, Any], key: str) -> str:
        return f"{shown(figures[key])} ± {shown(figures[f'{key}_ci'])}"

    names, estimates = list(report["classes"]), report["estimates"]
    say(f"{report['points']} points, by their true class and, across, as they are mapped:")
    print_table("True", names, list(zip(names, report["confusion_matrix"], strict=True)))
    say(f"Accuracy {shown(report['PixelAccuracy'])}%, Kappa {shown(report['Kappa'])}%")
    say("\nEstimates for the whole area, with 95% confidence intervals:")
    rows = [
        (
            name,
            [
                with_interval(own, "users_accuracy"),
                with_interval(own, "producers_accuracy"),
                own["mapped_ha"],
                with_interval(own, "estimated_ha"),
            ],
        )
        for name, own in estimates["classes"].items()
    ]
    print_table("Class", ["user's %", "producer's %", "mapped ha", "estimated ha"], rows)
    say(f"Overall accuracy {with_interval(estimates, 'overall_accuracy')}%")
    for note in report["notes"]:
        say(note)
