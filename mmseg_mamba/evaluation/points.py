"""Scores maps against reference points, with the estimators of Olofsson and others (2014)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.legend.declared import OTHER
from ..datasets.scenes.labels import LabelOptions
from ..geo.class_maps import class_names, read_ids, recorded_classes
from ..geo.grid import Grid, reproject
from ..geo.maps import class_totals
from ..geo.overlaps import Overlaps
from ..geo.points import Points, read_points
from ..geo.rasters import cache_of, naming_errors, open_raster
from ..geo.vectors import Polygons, as_text
from ..utils.errors import InputError
from ..utils.labels import IGNORED
from .confusion import confusion_matrix
from .scorer import ImageCounts, Scorer

_BLOCK = 2048
_Z_95 = 1.959964


@cache_of()
def score_points(maps: Sequence[Path], options: LabelOptions, crs: str | None) -> dict[str, Any]:
    """`Scorer`'s report on the points as they are, with the `estimates` for the whole area."""
    if len(options.paths) > 1 or options.fully_labelled:
        raise InputError("Reference points come in one file, and take no --fully-labelled.")
    (path,) = options.paths
    names = recorded_classes(maps) or list(options.classes) or class_names(maps)
    points = read_points(path, options.class_field, options.layer, crs)
    truth = _true_classes(points.values, names, options, path)
    predicted, square_metres, has_areas = _look_up(maps, points, len(names), options, path)
    missed = int(((predicted == IGNORED) & (truth != IGNORED)).sum())
    truth[predicted == IGNORED] = IGNORED
    matrix = confusion_matrix(truth, predicted, len(names), path)
    if not matrix.any():
        raise InputError(f"No point of {path} lies on mapped ground. Check their CRS; see --crs.")

    report = Scorer(names).summarise([ImageCounts(matrix, "", "", None, False)])
    report |= {"points": int(matrix.sum()), "areas": {}}
    report["estimates"] = _estimates(matrix, square_metres / 1e4, names, has_areas)
    if missed:
        report["notes"].append(
            f"{missed} point(s) lie outside the maps or on no data, and are left out."
        )
    if few := [
        n
        for n, count, area in zip(names, matrix.sum(0), square_metres, strict=True)
        if area and count < 2
    ]:
        report["notes"].append(
            f"Fewer than two points lie on what is mapped as {few}, so some estimates are missing."
        )
    return report


def _true_classes(
    values: Sequence[str | None], names: Sequence[str], options: LabelOptions, path: Path
) -> np.ndarray:
    """By --classes; or else a value is a class's name, in any case, or its id."""
    if options.classes and sorted(options.classes) != sorted(names):
        raise InputError(
            f"The maps have the classes {names}, but --classes {list(options.classes)}."
        )

    def key(value: str) -> str:
        is_whole = value.replace(".", "", 1).isdecimal()
        return (as_text(float(value)) or value if is_whole else value).casefold()

    owners = {}
    if not any(options.classes.values()):
        owners = {
            str(label): names.index(name) for label, name in enumerate(options.classes or names)
        }
    for label, name in enumerate(names):
        owners |= dict.fromkeys(map(key, options.classes.get(name) or [name]), label)
    owners |= dict.fromkeys(map(key, options.ignore), IGNORED)
    if None in values:
        raise InputError(f"{path} has {values.count(None)} point(s) with no class; fill it in.")
    keys = [key(value or "") for value in values]
    if OTHER not in owners and (unknown := sorted(set(keys) - set(owners))):
        raise InputError(
            f"{path} has points of the class {unknown[:12]}, which is none of {names}. "
            f"Name them, as in --classes {names[0]}=other {names[1]}={unknown[0]}"
        )
    return np.array([owners.get(each, owners.get(OTHER)) for each in keys], np.uint8)


def _in_pixels(points: Points, grid: Grid, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Columns and rows. A table's x and y are the map's, unless they can only be degrees."""
    crs = points.crs
    if crs is None:
        are_degrees = np.abs(points.x).max() <= 180 and np.abs(points.y).max() <= 90
        crs = "EPSG:4326" if are_degrees and not grid.why_no_area else grid.crs
    elif grid.crs is None:
        raise InputError(f"{path} can't be aligned with a map that has no CRS.")
    with naming_errors(path, "can't be aligned with the map"):
        return grid.from_world(*reproject(crs, grid.crs, points.x, points.y))


def _look_up(
    maps: Sequence[Path], points: Points, classes: int, options: LabelOptions, path: Path
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each point's mapped class; each class's size; and whether that is in square metres."""
    overlaps, aoi = Overlaps(maps, classes), Polygons(options.aoi) if options.aoi else None
    if (
        points.crs is None
        and len({str(grid.crs) for grid in overlaps.grids}) > 1
        and np.abs(points.x).max() > 180
    ):
        raise InputError(f"The maps have different CRSs, so give that of {path} with --crs.")
    predicted, totals = np.full(len(points.x), IGNORED, np.uint8), np.zeros((2, 256))
    for index, grid in enumerate(overlaps.grids):
        columns, rows = np.floor(_in_pixels(points, grid, path))
        with open_raster(maps[index]) as raster:
            for window in grid.windows(_BLOCK, _BLOCK):
                ids = read_ids(raster, window, classes)
                if aoi is not None:
                    ids[~aoi.cover(grid.part(window))] = IGNORED
                down, across = rows - window[0].start, columns - window[1].start
                here = (down >= 0) & (down < len(ids)) & (across >= 0) & (across < ids.shape[1])
                here &= predicted == IGNORED
                predicted[here] = ids[down[here].astype(int), across[here].astype(int)]
                ids[overlaps.repeated(index, window, ids == IGNORED)] = IGNORED
                totals += class_totals(ids, grid, window)
    has_areas = not any(grid.why_no_area for grid in overlaps.grids)
    return predicted, totals[int(has_areas), :classes], has_areas


def _estimates(
    matrix: np.ndarray, mapped: np.ndarray, names: Sequence[str], has_areas: bool
) -> dict[str, Any]:
    """The mapped classes are the strata. Each `_ci` is half of a 95% confidence interval."""
    counts, weights = matrix.T.astype(float), mapped / mapped.sum()  # [mapped, true]
    sizes, exists = counts.sum(1, keepdims=True), mapped[:, None] > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = counts / sizes
        shares = np.where(exists, weights[:, None] * rates, 0)
        rate_variances = rates * (1 - rates) / (sizes - 1)
        variances = np.where(exists, weights[:, None] ** 2 * rate_variances, 0)
        true, right, own = shares.sum(0), shares.diagonal(), variances.diagonal()
        producers = right / true
        spread = ((1 - producers) ** 2 * own + producers**2 * (variances.sum(0) - own)) / true**2
    hectares = mapped.sum() if has_areas else np.nan
    columns = {
        "users_accuracy": 100 * rates.diagonal(),
        "users_accuracy_ci": 100 * _Z_95 * np.sqrt(rate_variances.diagonal()),
        "producers_accuracy": 100 * producers,
        "producers_accuracy_ci": 100 * _Z_95 * np.sqrt(spread),
        "mapped_ha": hectares * weights,
        "estimated_ha": hectares * true,
        "estimated_ha_ci": hectares * _Z_95 * np.sqrt(variances.sum(0)),
    }

    def known(value: Any) -> float | None:
        return float(value) if np.isfinite(value) else None

    return {
        "overall_accuracy": known(100 * right.sum()),
        "overall_accuracy_ci": known(100 * _Z_95 * np.sqrt(own.sum())),
        "classes": {
            name: {column: known(values[label]) for column, values in columns.items()}
            for label, name in enumerate(names)
        },
    }
