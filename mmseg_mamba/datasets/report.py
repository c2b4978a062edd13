"""A survey as the plain data that `check --json` prints."""

from math import prod
from pathlib import Path
from typing import Any

from .survey import Survey


def report_of(root: Path, found: Survey | None) -> dict[str, Any]:
    """Every key is there even without `found`, for a folder that could not be opened."""
    readings = found.readings if found else {}
    guess = found.folder.guess() if found else None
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
        "images": {split: len(part) for split, part in readings.items()},
        "sizes": sizes or None,
        "bands": found.band_count if found and shapes else None,
        "pixel_type": found.pixel_type if found and shapes else None,
        "classes": dict(zip(names, map(list, legend.values), strict=True)) if legend else {},
        "ignore": list(legend.ignore) if legend else [],
        "class_pixels": {
            split: dict(zip(names, found.class_pixels(split).tolist(), strict=True))
            for split in readings
            if found
        },
        "class_images": {
            split: {name: sum(row[label] > 0 for row in rows) for label, name in enumerate(names)}
            for split, rows in counts.items()
        },
        "ignored_pixels": {
            split: sum(reading.ignored_pixels for reading in part)
            for split, part in readings.items()
        },
        "problems": list(found.problems) if found else [],
        "warnings": list(found.warnings) if found else [],
        "proposed_yaml": guess.proposal if guess else None,
        "sheet": None,
    }
