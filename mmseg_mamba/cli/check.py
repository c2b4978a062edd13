"""Read a dataset folder, and report its classes and all its problems."""

import argparse
import json
from pathlib import Path
from typing import Any

from ..console import print_table, say
from ..datasets.contact_sheet import contact_sheet
from ..datasets.drawing import write_png
from ..datasets.folder import open_folder
from ..datasets.presets import PRESETS
from ..datasets.report import report_of
from ..datasets.survey import Survey, examine_for_training
from ..engine.progress import SPLIT_BY_HASH, checking_progress
from ..errors import InputError
from ..text import printable
from .common import shell_command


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
    root = arguments.folder
    if arguments.sheet and arguments.sheet.suffix.lower() != ".png":
        raise InputError(f"--sheet must name a .png file, not {arguments.sheet}.")
    try:
        folder = open_folder(root, arguments.preset)
    except (InputError, OSError) as error:
        if arguments.json:
            say(json.dumps(report_of(root, None) | {"problems": [str(error)]}, indent=1))
        raise
    with checking_progress() as on_progress:
        found = examine_for_training(folder, None if arguments.json else on_progress)

    report, undrawn = report_of(root, found), None
    sheet = arguments.sheet or Path("work_dirs", f"check_{root.resolve().name}.png")
    try:
        report["sheet"] = str(sheet) if _draw(found, sheet) else None
    except (InputError, OSError) as error:  # the report is worth having without it
        undrawn = f"The contact sheet is not drawn: {error}"
        report["warnings"].append(undrawn)

    if arguments.json:
        say(json.dumps(report, indent=1))
    else:
        _print(found, report)
    if found.problems:
        raise InputError(f"{root} has {len(found.problems)} problem(s).")
    if undrawn and arguments.sheet:
        raise InputError(undrawn)
    if not arguments.json:
        command = shell_command("mmseg-mamba", "train", "quick/hymambanet", "--data", root)
        say("No problems." + ("" if arguments.preset else f" Train: {printable(command)}"))
    return 0


def _draw(found: Survey, path: Path) -> bool:
    folder = found.folder
    files = (
        p for split in folder.splits.values() for s in split.samples for p in (s.image, s.mask)
    )
    holders = {file.parent for file in files if file}
    holders |= {folder.root / folder.spec.images, folder.root / folder.spec.masks}
    if any(holder.resolve() in path.resolve().parents for holder in holders):
        raise InputError(f"{path} would be taken for part of the data; give another --sheet.")
    pixels = contact_sheet(found)
    if pixels is not None:
        write_png(path, pixels, None)  # with no source, so that any folder's sheet can replace it
    return pixels is not None


def _print(found: Survey, report: dict[str, Any]) -> None:
    folder = found.folder
    for kind, lines in ("Problem", report["problems"]), ("Warning", report["warnings"]):
        for line in lines:
            say(f"{kind}: {printable(line)}")
    if report["problems"] or report["warnings"]:
        say("")
    say(printable(_summary(report)))
    if folder.split("train").by_hash:
        say(SPLIT_BY_HASH)
    if splits := [
        split for split, pixels in report["class_pixels"].items() if any(pixels.values())
    ]:
        _print_shares(report, splits)
    if folder.guess().needs_yaml:
        say(folder.guess().remedy(folder.root))
    if report["sheet"]:
        say(f"Overlays: {printable(report['sheet'])}")


def _summary(report: dict[str, Any]) -> str:
    counts = ", ".join(f"{count} {split}" for split, count in report["images"].items())
    line = f"{report['folder']}: {counts} images"
    if not report["sizes"]:
        return line
    smallest, largest = (f"{width}x{height}" for height, width in report["sizes"].values())
    sizes = smallest if smallest == largest else f"{smallest} to {largest}"
    return f"{line}; {sizes}; {report['bands']} band(s), {report['pixel_type']}"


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
