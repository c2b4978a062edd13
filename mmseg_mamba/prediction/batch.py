"""Predicts many images, scenes or videos. A bad input is reported, and the rest go on."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ..inference.predictor import Predictor
from ..io.provenance import is_result
from ..utils.console import ProgressMeter, say
from ..utils.errors import InputError, warn_of
from .areas import AREAS_FILE, write_areas
from .jobs import Prediction, PredictorOptions, run_jobs
from .mosaic import check_mosaic, write_mosaic
from .outputs import OutputOptions
from .plan import plan_jobs, plan_videos
from .ray import Cluster, run_on_ray
from .video.frames import FileFrames, Frame
from .video.live import LiveFrames, is_live
from .video.objects import ObjectFinder, Polygon
from .video.run import segment_video


class Predictions(NamedTuple):
    results: list[Prediction]
    classes: list[str]
    areas_file: Path | None = None
    mosaic: Prediction | None = None


OnResult = Callable[[Prediction], None]


@dataclass(frozen=True)
class VideoOptions:
    zones: Mapping[str, Polygon] = field(default_factory=dict)
    objects: Sequence[str] = ()
    patience: float = 1.0
    duration: float = math.inf


def predict_images(
    model: PredictorOptions,
    inputs: Sequence[Path],
    out: Path,
    options: OutputOptions,
    cluster: Cluster | None,
    on_result: OnResult,
    with_mosaic: bool = False,
) -> Predictions:
    if cluster is None:
        loaded = model.load_for_scenes()
    else:  # this machine need have no GPU, and the workers have another current folder
        loaded = replace(model, device="cpu").load_for_scenes()
        inputs, out = [path.absolute() for path in inputs], out.absolute()
    jobs, results = plan_jobs(inputs, out, options, model.is_water_index), []
    table_is_due, mosaic, for_mosaic = 0.0, None, options
    if with_mosaic:
        check_mosaic(jobs, out, options)
        # These belong to the whole, since a region may run from one scene into the next.
        options = replace(options, polygons=False, simplify=0, min_size=0)
    try:
        with ProgressMeter("Input", len(jobs)) as meter:
            if cluster is None:
                finishing = run_jobs(jobs, model, options, meter)
            else:
                finishing = run_on_ray(cluster, jobs, model, options)
            for result in finishing:
                results.append(result)
                # The table follows the maps, in case of a kill, in a small share of the time.
                if result.areas and (start := time.monotonic()) > table_is_due:
                    write_areas(out, with_total=False)
                    table_is_due = start + 20 * (time.monotonic() - start)
                meter.update(len(results))
                warn_of(result.source, result.warnings)
                on_result(result)
        if with_mosaic:
            mapped = {result.source: result for result in results if not result.error}
            if ordered := [mapped[job.image] for job in jobs if job.image in mapped]:
                mosaic = write_mosaic(ordered, out, loaded.classes, loaded.palette, for_mosaic)
                on_result(mosaic)
    finally:
        has_maps = any(result.areas for result in results)
        has_table = is_result(out / AREAS_FILE) and any(job.is_scene for job in jobs)
        table = write_areas(out) if has_maps or has_table else None
    return Predictions(results, loaded.classes, table if has_maps else None, mosaic)


def predict_videos(
    predictor: Predictor,
    sources: Sequence[str],
    out: Path,
    options: OutputOptions,
    video: VideoOptions,
    on_result: OnResult,
) -> Predictions:
    if len(sources) > 1 and any(map(is_live, sources)):
        raise InputError("A live source must be the only input. Run one command for each.")
    if video.duration != math.inf and not is_live(sources[0]):
        raise InputError("--duration is for live sources; a file is always run to its end.")
    if not video.patience > 0:
        raise InputError("--patience must be above 0.")
    results = []
    for source, folder in plan_videos(sources, out).items():
        finder = ObjectFinder(predictor.classes, video.objects, video.zones, options.min_size)
        try:
            results.append(
                _predict_video(predictor, source, finder, folder, options.overlay, video)
            )
        except InputError as error:
            # A stream's address may hold a password.
            results.append(
                Prediction("live source" if is_live(source) else source, error=str(error))
            )
        on_result(results[-1])
    return Predictions(results, predictor.classes)


def _predict_video(
    predictor: Predictor,
    source: str,
    finder: ObjectFinder,
    out: Path,
    overlay: bool,
    video: VideoOptions,
) -> Prediction:
    live = is_live(source)
    frames = LiveFrames(source, video.patience) if live else FileFrames(Path(source))
    if live:
        say(f"Watching {frames.name}; Ctrl-C stops.")
    start = time.monotonic()
    with ProgressMeter("Frame", frames.promised) as meter:

        def on_frame(frame: Frame) -> bool:
            if frame.number < frames.promised and not live:
                meter.update(frame.number + 1)
            return not live or time.monotonic() - start < video.duration

        files, seen, dropped = segment_video(predictor, frames, finder, out, overlay, on_frame)
    counts = {"frames": seen, "dropped": dropped, "seconds": time.monotonic() - start}
    return Prediction(frames.name, files, video=counts)
