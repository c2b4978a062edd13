"""Checks a folder, and reports on it in the plain data that `check --json` prints."""

from math import prod
from pathlib import Path
from typing import Any

from ...utils.console import OnProgress
from ...utils.errors import IncompleteError, InputError
from ..folder import Folder, open_folder
from .contact_sheet import write_contact_sheet
from .survey import Survey, examine_for_training


def report_of(root: Path, survey: Survey | None) -> dict[str, Any]:
    """Build the report. It has every key even for a folder that could not be opened."""
    readings = survey.readings if survey else {}
    guess = survey.folder.guess() if survey else None
    legend = guess.legend if guess else None
    names = legend.names if legend else ()
    shapes = [reading.shape for part in readings.values() for reading in part if reading.shape]
    sizes = shapes and {"smallest": min(shapes, key=prod), "largest": max(shapes, key=prod)}
    counts = {
        split: [reading.class_pixels for reading in part if reading.class_pixels]
        for split, part in readings.items()
    }
    return {
        "folder": str(root),
        "layout": survey.folder.layout.name if survey and survey.folder.layout else None,
        "images": {split: len(part) for split, part in readings.items()},
        "sizes": sizes or None,
        "bands": survey.band_count if survey and shapes else None,
        "band_names": list(survey.request.names.names) if survey and survey.request.names else None,
        "pixel_type": survey.pixel_type if survey and shapes else None,
        "classes": dict(zip(names, map(list, legend.values), strict=True)) if legend else {},
        "ignore": list(legend.ignore) if legend else [],
        "class_pixels": {
            split: dict(zip(names, survey.class_pixels(split).tolist(), strict=True))
            for split in readings
            if survey
        },
        "class_images": {
            split: {name: sum(row[label] > 0 for row in rows) for label, name in enumerate(names)}
            for split, rows in counts.items()
        },
        "ignored_pixels": {
            split: sum(reading.ignored_pixels for reading in part)
            for split, part in readings.items()
        },
        "problems": list(survey.problems) if survey else [],
        "warnings": list(survey.warnings) if survey else [],
        "proposed_yaml": guess.proposal if guess else None,
        "notes": _notes(survey.folder) if survey else [],
        "sheet": None,
    }


def _notes(folder: Folder) -> list[str]:
    notes = folder.notes()
    if folder.guess().needs_yaml:
        notes.append(folder.guess().remedy(folder.root))
    return notes


def check_folder(
    root: Path, preset: str | None, sheet: Path | None, on_progress: OnProgress | None
) -> dict[str, Any]:
    """Report on a folder, and draw its contact sheet."""
    if sheet and sheet.suffix.lower() != ".png":
        raise InputError(f"--sheet must name a .png file, not {sheet}.")
    try:
        folder = open_folder(root, preset)
    except (InputError, OSError) as error:
        report = report_of(root, None) | {"problems": [str(error)]}
        raise IncompleteError(str(error), report) from None
    survey = examine_for_training(folder, on_progress)
    report = report_of(root, survey)
    path = sheet or Path("work_dirs", f"check_{root.resolve().name}.png")
    try:
        report["sheet"] = str(path) if write_contact_sheet(survey, path) else None
    except (InputError, OSError) as error:  # the report is worth having without it
        report["warnings"].append(f"The contact sheet is not drawn: {error}")
        if sheet and not survey.problems:
            raise IncompleteError(report["warnings"][-1], report) from None
    return report
