"""From a folder of data to compared runs."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mmengine.config import Config
from mmengine.dist import is_main_process

from ..compat import join_process_group, using_device
from ..config.load import DEFAULT_CONFIG, default_work_dir, load_config, use_data
from ..config.size_rule import use_size
from ..config.work_dir import CONFIG_FILE, MODEL_FILE
from ..datasets.check.report import check_folder
from ..model_file import read_model
from ..registry import with_scoped_names
from ..testing.run import run_test, write_metrics
from ..testing.setup import Setup
from ..testing.window import Window
from ..training import PixelRunner, SegRunner
from ..utils.console import lazy_progress
from ..utils.errors import InputError
from .arguments import PathLike, Paths, as_paths, listed

if TYPE_CHECKING:
    from ..comparison.page import Comparison


class TrainedRun(NamedTuple):
    model: Path
    config: Path  # the resolved one
    seconds: float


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
        run = Path(work_dir or default_work_dir(settings, as_paths(data)))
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
    elsewhere = f"{default_work_dir(settings, as_paths(data))}_test"
    folder = Path(work_dir or own_run or settings.get("work_dir") or elsewhere)
    return report | {"metrics_file": str(write_metrics(folder, report, per_image))}


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would run it where it is imported


def compare(work_dirs: Paths, *, out: PathLike, class_name: str | None = None) -> "Comparison":
    """Put tested runs on one HTML page, with a CSV table beside it."""
    from ..comparison.page import compare_runs  # here, since Matplotlib is slow to import

    return compare_runs(as_paths(work_dirs), Path(out), class_name)


def _run_config(
    name: PathLike, options: Mapping[str, Any] | None, data: Paths, launcher: str
) -> Config:
    config = load_config(name, options)
    config.launcher = launcher
    if data:
        use_data(config, listed(data))
    return config
