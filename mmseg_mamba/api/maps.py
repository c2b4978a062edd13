"""The commands on scenes and maps that need no model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..datasets.scenes.labels import LabelOptions, SceneLabels
from ..datasets.scenes.tiles import tile_scenes
from ..evaluation.maps import score_maps
from ..evaluation.points import score_points
from ..geo.bands import Band, BandRequest, parse_bands
from ..geo.missing import parse_nodata
from ..geo.points import holds_points
from ..geo.source import open_source
from ..monitoring.change import Change, map_change
from ..monitoring.districts import DistrictAreas, district_areas
from ..prediction.inputs import find_rasters
from ..utils.console import lazy_progress
from ..utils.errors import InputError
from .arguments import PathLike, Paths, as_paths, check_simplify, parse_clouds


def tile(
    scenes: Paths,
    *,
    labels: Paths,
    out: PathLike,
    size: int = 256,
    split: Sequence[float] = (6, 2, 2),
    seed: int = 0,
    bands: Sequence[Band] | None = None,
    nodata: float | str | None = None,
    cloud_mask: PathLike | None = None,
    cloud_values: Sequence[float] | None = None,
    **label_options: Any,
) -> dict[str, dict[str, Any]]:
    """Cut scenes and labels into a dataset. Returns each split's `tiles` and class `pixels`.

    The label options are `field`, `layer`, `classes`, `ignore`, `aoi` and `fully_labelled`.
    """
    request = BandRequest(parse_bands(bands), nodata=parse_nodata(nodata))
    clouds, rasters = parse_clouds(cloud_mask, cloud_values), find_rasters(as_paths(scenes))
    if len({scene.resolve() for scene in rasters}) < len(rasters):
        raise InputError("A scene is given twice.")
    masks = {mask.resolve() for mask in map(clouds.file_of, rasters) if mask}
    rasters = [scene for scene in rasters if scene.resolve() not in masks]
    truth = SceneLabels(LabelOptions.parse(labels, **label_options), rasters)
    open_scene = partial(open_source, request=request, clouds=clouds)
    with lazy_progress("Tile") as on_progress:
        return tile_scenes(open_scene, truth, Path(out), size, split, seed, on_progress)


def score(
    maps: Paths, *, labels: Paths, crs: str | None = None, **label_options: Any
) -> dict[str, Any]:
    """Score maps against labels, which take the same options as in `tile`, or reference points."""
    found, options = _maps(maps), LabelOptions.parse(labels, **label_options)
    if holds_points(options.paths[0], options.layer):
        return score_points(found, options, crs)
    if crs is not None:
        raise InputError("--crs is for reference points.")
    with lazy_progress("Map") as on_progress:
        return score_maps(found, options, on_progress)


def change(
    before: PathLike,
    after: PathLike,
    *,
    out: PathLike,
    polygons: bool = True,
    min_size: int = 0,
    simplify: float = 0,
) -> Change:
    """Map what was gained, lost and kept between two maps of the same ground."""
    check_simplify(simplify, polygons)
    return map_change(Path(before), Path(after), Path(out), polygons, min_size, simplify)


def areas(
    maps: Paths, *, by: PathLike, out: PathLike, field: str | None = None, layer: str | None = None
) -> DistrictAreas:
    """Measure each class in each of the polygons `by`. Dated maps also give a plot."""
    with lazy_progress("Map") as on_progress:
        return district_areas(_maps(maps), Path(by), field, layer, Path(out), on_progress)


def _maps(given: Paths) -> list[Path]:
    found = find_rasters(as_paths(given), with_results=True)
    return [path for path in found if not path.stem.endswith("_confidence")] or found
