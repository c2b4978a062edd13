"""Scores predicted maps against reference labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.scenes.labels import LabelOptions, SceneLabels
from ..geo.class_maps import recorded_classes
from ..geo.grid import ranges
from ..geo.maps import class_totals, gaps_in
from ..geo.overlaps import Overlaps
from ..geo.rasters import cache_of, masked_out, open_raster
from ..utils.console import OnProgress
from ..utils.errors import InputError
from ..utils.labels import IGNORED
from .confusion import confusion_matrix
from .scorer import ImageCounts, Scorer

_BLOCK = 2048


@cache_of()
def score_maps(
    maps: Sequence[Path], options: LabelOptions, on_progress: OnProgress
) -> dict[str, Any]:
    """`Scorer`'s report with each map as a folder, and `areas` where both have data."""
    names = recorded_classes(maps)
    labels = SceneLabels(options, maps, names)
    maps = list(labels.files_of)
    if not maps:
        raise InputError("No map is given, other than the labels.")
    if names and sorted(names) != sorted(labels.names):
        raise InputError(f"{maps[0]} has the classes {names}, but the labels {labels.names}.")
    names = names or labels.names
    to_map_ids = np.full(256, IGNORED, np.uint8)
    to_map_ids[: len(names)] = [names.index(name) for name in labels.names]

    # Maps on one grid that each have labels of their own are of different dates.
    overlaps = Overlaps(
        maps, len(names), lambda i, j: labels.files_of[maps[i]] != labels.files_of[maps[j]]
    )
    tallies, totals, notes, unmapped = [], np.zeros((2, 256)), [], 0
    once = np.zeros((len(names), len(names)), np.int64)
    for index, path in enumerate(maps):
        matrix, grid = np.zeros_like(once), overlaps.grids[index]
        with open_raster(path) as raster:
            for window in grid.windows(_BLOCK, _BLOCK):
                truth = to_map_ids[labels.read(path, grid, window)]
                predicted = raster.read(1, window=ranges(window))
                gap = gaps_in(predicted, raster.nodata, len(names)) | masked_out(
                    raster, [1], window
                )
                repeated = overlaps.repeated(index, window, gap)
                unmapped += int((gap & ~repeated & (truth != IGNORED)).sum())
                truth[gap] = IGNORED
                own = confusion_matrix(truth, predicted, len(names), path)
                matrix += own
                truth[repeated] = IGNORED
                once += (
                    confusion_matrix(truth, predicted, len(names), path) if repeated.any() else own
                )
                predicted[truth == IGNORED] = IGNORED
                totals += [class_totals(ids, grid, window)[1] for ids in (truth, predicted)]
        if not matrix.any():
            raise InputError(f"No labelled ground of {labels.name} has data in {path}.")
        if grid.why_no_area:
            notes.append(f"No areas for {path}: {grid.why_no_area}.")
        on_progress(index + 1, len(maps))
        tallies.append(ImageCounts(matrix, str(path), "", None, False))

    report = Scorer(names).summarise([ImageCounts(once, "", "", None, False)])
    report["folders"] = Scorer(names).summarise(tallies)["folders"]
    report["areas"] = {
        name: {
            "reference_ha": true / 1e4,
            "predicted_ha": found / 1e4,
            "error_ha": (found - true) / 1e4,
            "error_percent": 100 * (found - true) / true if true else None,
        }
        for name, true, found in zip(names if not notes else [], *totals.tolist(), strict=False)
    }
    labelled = np.sum([tally.matrix for tally in tallies], (0, 2))
    if absent := [name for name, pixels in zip(names, labelled, strict=True) if not pixels]:
        notes.append(f"No pixel is labelled {absent}. Check --classes, and the labels' place.")
    if twice := int(labelled.sum() - once.sum()):
        notes.append(
            f"{twice} labelled pixels lie on ground that an earlier map has, which counts once."
        )
    if unmapped:
        notes.append(f"{unmapped} labelled pixels are nodata in the maps, and are left out.")
    return report | {"notes": notes}
