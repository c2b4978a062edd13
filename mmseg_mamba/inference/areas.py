"""The table of the areas of a folder's maps."""

import csv
import io
from pathlib import Path

from ..results import recorded_notes, writing_result
from ..text import spreadsheet_text

AREAS_FILE = "areas.csv"


def write_areas(out: Path) -> Path:
    """List the areas of every map in `out`, from this run and earlier ones."""
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["scene", "class_id", "class", "pixels", "hectares", "note"])
    for path, notes in recorded_notes(out):
        areas = notes.get("areas") or {"rows": []}
        for label, name, pixels, hectares in areas["rows"]:
            scene, note = path.relative_to(out).as_posix(), areas["why_none"] or ""
            measured = "" if hectares is None else f"{hectares:.6f}"
            scene, name = spreadsheet_text(scene), spreadsheet_text(name)
            writer.writerow([scene, label, name, pixels, measured, note])
    text = table.getvalue()
    with writing_result(out / AREAS_FILE, None) as partial:
        # Excel takes UTF-8 for a local code page unless it is marked.
        partial.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))
    return out / AREAS_FILE
