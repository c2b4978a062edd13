"""The commands as functions. Each takes its command's options as keywords and returns its result.

They show progress on the console, and raise `InputError` where a command prints an error.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import is_main_process

from .compat import join_process_group, usable_device, using_device
from .config.load import DEFAULT_CONFIG, default_work_dir, load_config, shipped_configs, use_data
from .config.size_rule import use_size
from .config.work_dir import CONFIG_FILE, MODEL_FILE
from .datasets.check.report import check_folder
from .datasets.demo import write_generated_dataset
from .datasets.scenes.labels import LabelOptions, SceneLabels
from .datasets.scenes.tiles import tile_scenes
from .evaluation.maps import score_maps
from .evaluation.points import score_points
from .geo.bands import Band, BandRequest, parse_bands
from .geo.missing import parse_nodata
from .geo.points import holds_points
from .geo.source import NO_CLOUD_MASK, Clouds, open_source
from .inference.deepness import export_for_deepness
from .inference.export import Export, export_onnx
from .inference.predictor import Numbers
from .inference.scene import SceneOptions
from .inference.water_index import WATER_INDEX
from .io.image_files import RASTER_SUFFIXES
from .model_file import read_model
from .monitoring.change import Change, map_change
from .monitoring.districts import DistrictAreas, district_areas
from .ops import backend_problems, choose_backend
from .prediction.batch import Predictions, VideoOptions, predict_images, predict_videos
from .prediction.inputs import find_rasters
from .prediction.jobs import Prediction, PredictorOptions
from .prediction.outputs import OutputOptions
from .prediction.ray import Cluster
from .prediction.video.frames import is_video_file
from .prediction.video.live import is_live
from .prediction.video.objects import Polygon
from .registry import with_scoped_names
from .testing.benchmark import Settings, measure_apart
from .testing.complexity import network_complexity
from .testing.run import run_test, write_metrics
from .testing.setup import Setup
from .testing.window import Window
from .training import PixelRunner, SegRunner
from .utils.console import lazy_progress
from .utils.errors import IncompleteError, InputError
from .utils.process import import_modules
from .version import __version__

if TYPE_CHECKING:
    from .comparison.page import Comparison

PathLike = str | Path
Paths = PathLike | Sequence[PathLike]

_DEMO_SIZE = 128


class TrainedRun(NamedTuple):
    model: Path
    config: Path  # the resolved one
    seconds: float


class Demo(NamedTuple):
    run: TrainedRun
    report: dict[str, Any]
    predictions: Predictions


def check(
    folder: PathLike,
    *,
    sheet: PathLike | None = None,
    preset: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Read every file of a dataset folder. The report lists its `problems` and `warnings`."""
    with lazy_progress("Checking") as on_progress:
        sheet_path = Path(sheet) if sheet else None
        return check_folder(Path(folder), preset, sheet_path, on_progress if progress else None)


def train(
    config: PathLike = DEFAULT_CONFIG,
    *,
    data: Paths = (),
    size: Sequence[int] | str | None = None,
    work_dir: PathLike | None = None,
    resume: bool = False,
    amp: bool = False,
    compile: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    device: str | None = None,
    launcher: str = "none",
) -> TrainedRun:
    """Train the network of a config file or a shipped name. `size` is (H, W) or "native"."""
    start = time.monotonic()
    with using_device(device):
        settings = _run_config(config, cfg_options, data, launcher)
        run = Path(work_dir or default_work_dir(settings, _paths(data)))
        settings.work_dir = str(run)
        settings.resume = resume or settings.get("resume", False)
        settings.compile = settings.get("compile") or compile
        if amp:
            settings.amp = True
        if size is not None:
            use_size(settings, size)
        runner = PixelRunner if settings.get("runner_type") == "PixelRunner" else SegRunner
        runner.from_cfg(settings).train()
    return TrainedRun(run / MODEL_FILE, run / CONFIG_FILE, time.monotonic() - start)


def test(
    config: PathLike | None = None,
    checkpoint: PathLike | None = None,
    *,
    data: Paths = (),
    work_dir: PathLike | None = None,
    split: str | None = None,
    out: PathLike | None = None,
    show_dir: PathLike | None = None,
    show: bool = False,
    wait_time: float | None = None,
    tta: bool = False,
    precision: str = "auto",
    optimize: bool = True,
    cfg_options: Mapping[str, Any] | None = None,
    device: str | None = None,
    launcher: str = "none",
) -> dict[str, Any]:
    """Score a checkpoint. Returns what `metrics.json` holds, and its path as `metrics_file`.

    Given one path, that is the checkpoint, which then needs no config.
    """
    if checkpoint is None:
        config, checkpoint = None, config
    if checkpoint is None or (config is None and Path(checkpoint).suffix == ".py"):
        raise InputError("Give the checkpoint to test, such as run/model.pth.")
    if wait_time is not None and not show:
        raise InputError("--wait-time is for --show.")
    window = Window(2 if wait_time is None else wait_time) if show else None
    with using_device(device):
        checkpoint = Path(checkpoint)
        settings = _run_config(config or DEFAULT_CONFIG, cfg_options, data, launcher)
        if config is None:  # the default recipe then supplies only the way to read a folder
            settings.model = with_scoped_names(read_model(checkpoint)[0].network)
        join_process_group(launcher, settings.get("env_cfg", {}).get("dist_cfg", {}))
        masks, overlays = (Path(folder) if folder else None for folder in (out, show_dir))
        setup = Setup(
            settings, checkpoint, split, tta, precision, cfg_options or {}, masks, overlays,
            optimize, window,
        )  # fmt: skip
        with closing(window) if window else nullcontext():
            report, per_image = run_test(setup)
    if per_image is None or not is_main_process():
        return report | {"metrics_file": None}
    own_run = checkpoint.parent if (checkpoint.parent / CONFIG_FILE).exists() else None
    elsewhere = f"{default_work_dir(settings, _paths(data))}_test"
    folder = Path(work_dir or own_run or settings.get("work_dir") or elsewhere)
    return report | {"metrics_file": str(write_metrics(folder, report, per_image))}


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would run it where it is imported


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
    _check_simplify(simplify, polygons)
    is_index = str(model) == WATER_INDEX
    if is_index and (
        resample or stride or device not in (None, "cpu") or precision not in ("auto", "float32")
    ):
        raise InputError(
            f"{WATER_INDEX} looks at single pixels, on the CPU: it takes no --resample, "
            "--stride, --device or --precision."
        )
    area = Path(aoi).absolute() if aoi else None
    scene = SceneOptions(tile, stride, resample, _clouds(cloud_mask, cloud_values), area)
    import_modules(imports)
    predictor = PredictorOptions(
        Path(model) if is_index else Path(model).absolute(), device, parse_bands(bands),
        _tuple(scale), _tuple(offset), precision, optimize,
        None if nodata is None else str(nodata),
    )  # fmt: skip
    options = OutputOptions(overlay, confidence, polygons, simplify, min_size, scene)
    sources, out = list(map(str, _listed(inputs))), Path(out)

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
        done = predict_images(predictor, _paths(sources), out, options, cluster, on_result, mosaic)
    if errors := [result.error for result in done.results if result.error]:
        raise IncompleteError(str(InputError.listing("The prediction", errors)), done)
    return done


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
    clouds, rasters = _clouds(cloud_mask, cloud_values), find_rasters(_paths(scenes))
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
    _check_simplify(simplify, polygons)
    return map_change(Path(before), Path(after), Path(out), polygons, min_size, simplify)


def areas(
    maps: Paths, *, by: PathLike, out: PathLike, field: str | None = None, layer: str | None = None
) -> DistrictAreas:
    """Measure each class in each of the polygons `by`. Dated maps also give a plot."""
    with lazy_progress("Map") as on_progress:
        return district_areas(_maps(maps), Path(by), field, layer, Path(out), on_progress)


def compare(work_dirs: Paths, *, out: PathLike, class_name: str | None = None) -> "Comparison":
    """Put tested runs on one HTML page, with a CSV table beside it."""
    from .comparison.page import compare_runs  # here, since Matplotlib is slow to import

    return compare_runs(_paths(work_dirs), Path(out), class_name)


def export(
    model: PathLike,
    *,
    out: PathLike,
    size: Sequence[int] | None = None,
    target: str | None = None,
    imports: Sequence[str] = (),
) -> Export:
    """Export a model to ONNX, and check it against PyTorch. The `target` may be "deepness"."""
    if target not in (None, "deepness"):
        raise InputError(f"An export can be for deepness, not for {target!r}.")
    import_modules(imports)
    return (export_for_deepness if target else export_onnx)(Path(model), Path(out), _size(size))


def benchmark(
    names: Paths,
    *,
    size: Sequence[int] | None = None,
    batch: int | None = None,
    seconds: float = 3.0,
    device: str | None = None,
    precision: str = "auto",
    cfg_options: Mapping[str, Any] | None = None,
    imports: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Measure the size and speed of configs or models, each in a process of its own."""
    if (batch or 0) < 0:
        raise InputError("--batch must not be negative.")
    settings = Settings(_size(size), device, precision, seconds, batch, cfg_options or {})
    return [measure_apart(str(name), settings, imports) for name in _listed(names)]


def info(
    config: PathLike | None = None, *, cfg_options: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Give a network's size or, without a config, describe the installation."""
    if config:
        return network_complexity(load_config(config, cfg_options))
    if cfg_options:
        raise InputError("--cfg-options needs a config.")
    device = get_device()
    problems = backend_problems(device)
    return {
        "version": __version__,
        "torch": str(torch.__version__),
        "device": device,
        "backend": choose_backend(device),
        "backends": {name: {"usable": not why, "problem": why} for name, why in problems.items()},
        "configs": list(shipped_configs()),
    }


def demo(
    *, work_dir: PathLike | None = None, iterations: int = 200, device: str | None = None
) -> Demo:
    """Train, test and predict on generated images; nothing is downloaded."""
    unused = (Path("work_dirs", f"demo_{n}" if n > 1 else "demo") for n in count(1))
    folder = Path(work_dir or next(path for path in unused if not path.exists()))
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; choose another --work-dir.")
    usable_device(device)
    data, length = folder / "generated", {"train_cfg.max_iters": iterations}
    write_generated_dataset(data, {"train": 96, "val": 16, "test": 8}, _DEMO_SIZE)
    run = train("quick/hymambanet", data=data, work_dir=folder, cfg_options=length, device=device)
    report = test(run.config, run.model, device=device)
    images, out = data / "images" / "test", folder / "predictions"
    return Demo(run, report, predict(run.model, images, out=out, overlay=True, device=device))


def _listed(paths: Paths) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | Path) else paths


def _paths(paths: Paths) -> list[Path]:
    return list(map(Path, _listed(paths)))


def _maps(given: Paths) -> list[Path]:
    found = find_rasters(_paths(given), with_results=True)
    return [path for path in found if not path.stem.endswith("_confidence")] or found


def _check_simplify(metres: float, polygons: bool) -> None:
    if metres and not (polygons and 0 < metres < math.inf):
        raise InputError("--simplify takes metres above 0, and needs polygons.")


def _clouds(mask: PathLike | None, values: Sequence[float] | None) -> Clouds:
    if values and mask in (None, NO_CLOUD_MASK):
        raise InputError("--cloud-values needs --cloud-mask.")
    if not mask or mask == NO_CLOUD_MASK:
        return Clouds(NO_CLOUD_MASK if mask else None)
    return Clouds(str(Path(mask).absolute()), values)


def _tuple(numbers: Numbers) -> tuple[Any, ...] | None:
    return None if numbers is None else tuple(np.ravel(numbers).tolist())


def _size(size: Sequence[int] | None) -> tuple[int, int] | None:
    if size is not None and (len(size) != 2 or min(size) < 1):
        raise InputError("--size must be at least 1 by 1.")
    return None if size is None else (size[0], size[1])


def _run_config(
    name: PathLike, options: Mapping[str, Any] | None, data: Paths, launcher: str
) -> Config:
    config = load_config(name, options)
    config.launcher = launcher
    if data:
        use_data(config, _listed(data))
    return config
