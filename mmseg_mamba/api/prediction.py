"""Runs a model on images, scenes or video."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..geo.bands import Band, parse_bands
from ..inference.predictor import Numbers
from ..inference.scene import SceneOptions
from ..inference.water_index import WATER_INDEX
from ..io.image_files import RASTER_SUFFIXES
from ..prediction.batch import Predictions, VideoOptions, predict_images, predict_videos
from ..prediction.jobs import Prediction, PredictorOptions
from ..prediction.outputs import OutputOptions
from ..prediction.ray import Cluster
from ..prediction.video.frames import is_video_file
from ..prediction.video.live import is_live
from ..prediction.video.objects import Polygon
from ..utils.errors import IncompleteError, InputError
from ..utils.process import import_modules
from .arguments import PathLike, Paths, as_paths, check_simplify, listed, parse_clouds


def predict(
    model: PathLike,
    inputs: Paths,
    *,
    out: PathLike,
    overlay: bool = False,
    bands: Sequence[Band] | None = None,
    scale: Numbers = None,
    offset: Numbers = None,
    nodata: float | str | None = None,
    min_size: int = 0,
    device: str | None = None,
    precision: str = "auto",
    optimize: bool = True,
    imports: Sequence[str] = (),
    confidence: bool = False,
    polygons: bool = False,
    simplify: float = 0,
    aoi: PathLike | None = None,
    mosaic: bool = False,
    resample: bool = False,
    cloud_mask: PathLike | None = None,
    cloud_values: Sequence[float] | None = None,
    tile: int | None = None,
    stride: int | None = None,
    ray: str | None = None,
    workers: int | None = None,
    zone: Mapping[str, Polygon] | None = None,
    objects: Sequence[str] = (),
    patience: float = 1.0,
    duration: float = math.inf,
    on_result: Callable[[Prediction], None] = lambda result: None,
) -> Predictions:
    """Write a mask for each image, a map for each scene, or a log for each video.

    `model` is a file, or "water-index".
    `on_result` is called as each input is finished. If any failed, `IncompleteError` is raised
    once all the others are done.
    """
    if workers is not None and ray != "local":
        raise InputError("--workers is for --ray local.")
    if workers is not None and workers < 1:
        raise InputError("--workers must be at least 1.")
    check_simplify(simplify, polygons)
    is_index = str(model) == WATER_INDEX
    if is_index and (
        resample or stride or device not in (None, "cpu") or precision not in ("auto", "float32")
    ):
        raise InputError(
            f"{WATER_INDEX} looks at single pixels, on the CPU: it takes no --resample, "
            "--stride, --device or --precision."
        )
    area = Path(aoi).absolute() if aoi else None
    scene = SceneOptions(tile, stride, resample, parse_clouds(cloud_mask, cloud_values), area)
    import_modules(imports)
    predictor = PredictorOptions(
        Path(model) if is_index else Path(model).absolute(), device, parse_bands(bands),
        _tuple(scale), _tuple(offset), precision, optimize,
        None if nodata is None else str(nodata),
    )  # fmt: skip
    options = OutputOptions(overlay, confidence, polygons, simplify, min_size, scene)
    sources, out = list(map(str, listed(inputs))), Path(out)

    if any(
        is_live(each) and each.partition("?")[0].lower().endswith(RASTER_SUFFIXES)
        for each in sources
    ):
        raise InputError("Scenes are read from local files only; download that one first.")
    are_videos = [is_live(each) or is_video_file(each) for each in sources]
    if any(are_videos):
        for_scenes = (
            replace(options, overlay=False, min_size=0) != OutputOptions()
            or ray
            or mosaic
            or is_index
        )
        if for_scenes or not all(are_videos):
            raise InputError("Video needs a command of its own, without images or scene options.")
        video = VideoOptions(zone or {}, objects, patience, duration)
        done = predict_videos(predictor.load(), sources, out, options, video, on_result)
    elif zone or objects:
        raise InputError("--zone and --objects are for video, and none of the inputs is one.")
    else:
        cluster = None if ray is None else Cluster(ray, workers, imports)
        done = predict_images(
            predictor, as_paths(sources), out, options, cluster, on_result, mosaic
        )
    if errors := [result.error for result in done.results if result.error]:
        raise IncompleteError(str(InputError.listing("The prediction", errors)), done)
    return done


def _tuple(numbers: Numbers) -> tuple[Any, ...] | None:
    return None if numbers is None else tuple(np.ravel(numbers).tolist())
