"""The table of the areas of all the maps in a folder."""

import csv
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..geo.overlaps import Overlaps
from ..io.provenance import recorded_notes, result_lock, writing_result
from ..utils.errors import InputError
from ..utils.text import spreadsheet_text, writable

AREAS_FILE = "areas.csv"
_TOTAL = "total"

Areas = Mapping[str, Any]  # `rows` of id, name, pixels and hectares; and `why_none` of the last


def write_areas(out: Path, with_total: bool = True) -> Path:
    """List the areas of every map in `out`, from this command, earlier ones and any beside it."""
    path = out / AREAS_FILE
    with result_lock(path):
        maps = {path: notes["areas"] for path, notes in recorded_notes(out) if notes.get("areas")}
        table = io.StringIO()
        writer = csv.writer(table)
        writer.writerow(["scene", "class_id", "class", "pixels", "hectares", "note"])
        for own, areas in maps.items():
            writer.writerows(_rows(own.relative_to(out).as_posix(), areas, areas["why_none"]))
        if with_total and len(maps) > 1:
            writer.writerows(_total_rows(maps))
        text = writable(table.getvalue())
        # Excel takes UTF-8 for a local code page unless it is marked.
        content = text.encode("utf-8" if text.isascii() else "utf-8-sig")
        if not path.is_file() or path.read_bytes() != content:
            with writing_result(path, None) as partial:
                partial.write_bytes(content)
    return path


def _rows(scene: str, areas: Areas, note: str | None) -> Iterator[list[object]]:
    for label, name, pixels, hectares in areas["rows"]:
        measured = "" if hectares is None else f"{hectares:.6f}"
        yield [spreadsheet_text(scene), label, spreadsheet_text(name), pixels, measured, note or ""]


def _total_rows(maps: Mapping[Path, Areas]) -> Iterator[list[object]]:
    classes = {tuple(tuple(row[:2]) for row in areas["rows"]) for areas in maps.values()}
    if len(classes) > 1:
        yield [_TOTAL, "", "", "", "", "the maps have different classes"]
        return
    labels, names = zip(*classes.pop(), strict=True)
    try:
        overlaps = Overlaps(list(maps), len(names) - 1)
        repeated = np.sum([overlaps.repeated_totals(index) for index in range(len(maps))], 0)
    except InputError as error:
        yield [_TOTAL, "", "", "", "", spreadsheet_text(str(error))]
        return
    summed = np.array([[row[2:] for row in areas["rows"]] for areas in maps.values()], float).sum(0)
    pixels, hectares = summed.T - repeated[:, labels] / [[1], [1e4]]
    rows = [
        [label, name, int(count), None if np.isnan(area) else max(area, 0)]
        for label, name, count, area in zip(labels, names, pixels, hectares, strict=True)
    ]
    notes = {
        "ground that several maps show counts once": repeated.any(),
        "some maps have no hectares": np.isnan(hectares).any(),
    }
    yield from _rows(_TOTAL, {"rows": rows}, "; ".join(note for note in notes if notes[note]))
