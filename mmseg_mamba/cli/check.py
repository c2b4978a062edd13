"""Read a dataset folder, and report its classes and all its problems."""

import argparse
from pathlib import Path
from typing import Any

from .. import api
from ..datasets.presets import PRESETS
from ..utils.console import print_table, say
from ..utils.errors import IncompleteError, InputError
from ..utils.text import printable, shell_command
from .options import keywords
from .printing import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("folder", type=Path, metavar="DIR", help="a dataset folder")
    option("--json", action="store_true", help="print JSON")
    option(
        "--sheet", type=Path, metavar="FILE.png",
        help="where to draw the overlays; default: work_dirs/check_<DIR>.png",
    )  # fmt: skip
    option("--preset", choices=PRESETS, metavar="NAME", help="read it as this public dataset")


def run(arguments: argparse.Namespace) -> int:
    root, show = arguments.folder, print_json if arguments.json else _print
    try:
        report = api.check(**keywords(arguments), progress=not arguments.json)
    except IncompleteError as error:
        if arguments.json or error.result["images"]:
            show(error.result)
        raise
    show(report)
    if report["problems"]:
        raise InputError(f"{root} has {len(report['problems'])} problem(s).")
    if not arguments.json:
        command = shell_command("mmseg-mamba", "train", "--data", root)
        say("No problems." + ("" if arguments.preset else f" Train: {printable(command)}"))
    return 0


def _print(report: dict[str, Any]) -> None:
    for kind, lines in ("Problem", report["problems"]), ("Warning", report["warnings"]):
        for line in lines:
            say(f"{kind}: {printable(line)}")
    if report["problems"] or report["warnings"]:
        say("")
    say(printable(_summary(report)))
    splits = [split for split, pixels in report["class_pixels"].items() if any(pixels.values())]
    if splits:
        _print_shares(report, splits)
    for note in report["notes"]:
        say(note)
    if report["sheet"]:
        say(f"Overlays: {printable(report['sheet'])}")


def _summary(report: dict[str, Any]) -> str:
    counts = ", ".join(f"{count} {split}" for split, count in report["images"].items())
    line = f"{report['folder']}: {counts} images"
    if not report["sizes"]:
        return line
    smallest, largest = (f"{width}x{height}" for height, width in report["sizes"].values())
    sizes = smallest if smallest == largest else f"{smallest} to {largest}"
    names = f" ({', '.join(report['band_names'])})" if report["band_names"] else ""
    return f"{line}; {sizes}; {report['bands']} band(s){names}, {report['pixel_type']}"


def _print_shares(report: dict[str, Any], splits: list[str]) -> None:
    """Classes as shares of the labelled pixels, as training shows them; ignored ones, of all."""
    labelled = {split: sum(report["class_pixels"][split].values()) for split in splits}
    rows = []
    for label, (name, values) in enumerate(report["classes"].items()):
        cells = [_listed(values)]
        for split in splits:
            cells.append(_share(report["class_pixels"][split][name], labelled[split]))
        held = sum(report["class_images"][split][name] for split in splits)
        rows.append((f"{label} {printable(name)}", [*cells, str(held)]))
    ignored = report["ignored_pixels"]
    if any(ignored.values()):
        shares = [_share(ignored[split], ignored[split] + labelled[split]) for split in splits]
        rows.append(("ignored, of all", [_listed(report["ignore"]), *shares, ""]))
    heading = "Proposed class" if report["proposed_yaml"] else "Class"
    print_table(heading, ["mask value", *map(printable, splits), "images"], rows)


def _listed(values: list[Any]) -> str:
    return ", ".join(map(str, values))


def _share(pixels: int, total: int) -> str:
    """A rare class must not look like an absent one."""
    return "none" if not pixels else f"{pixels / total:.2%}" if pixels >= total / 1e4 else "<0.01%"
