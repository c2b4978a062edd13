"""The table of the areas of all the maps in a folder."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..geo.overlaps import Overlaps
from ..io.provenance import recorded_notes, result_lock, writing_result
from ..utils.errors import InputError
from ..utils.text import csv_bytes

AREAS_FILE = "areas.csv"
_TOTAL = "total"

Areas = Mapping[str, Any]  # `rows` of id, name, pixels and hectares; and `why_none` of the last


def write_areas(out: Path, with_total: bool = True) -> Path:
    """List the areas of every map in `out`, from this command, earlier ones and any beside it."""
    path = out / AREAS_FILE
    with result_lock(path):
        listed = {path: notes for path, notes in recorded_notes(out) if notes.get("areas")}
        maps = {path: notes["areas"] for path, notes in listed.items()}
        rows: list[Sequence[object]] = [
            ["scene", "class_id", "class", "pixels", "hectares", "note"]
        ]
        for own, areas in maps.items():
            rows.extend(_rows(own.relative_to(out).as_posix(), areas, areas["why_none"]))
        scenes = {path: maps[path] for path in maps if not listed[path].get("is_mosaic")}
        if with_total and len(scenes) > 1:
            rows.extend(_total_rows(scenes))
        content = csv_bytes(rows)
        if not path.is_file() or path.read_bytes() != content:
            with writing_result(path, None) as partial:
                partial.write_bytes(content)
    return path


def _rows(scene: str, areas: Areas, note: str | None) -> Iterator[list[object]]:
    for label, name, pixels, hectares in areas["rows"]:
        yield [scene, label, name, pixels, hectares, note or ""]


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
        yield [_TOTAL, "", "", "", "", str(error)]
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
