"""Trains, tests and predicts on generated images."""

from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ..compat import usable_device
from ..datasets.demo import write_generated_dataset
from ..prediction.batch import Predictions
from ..utils.errors import InputError
from .arguments import PathLike
from .prediction import predict
from .runs import TrainedRun, test, train

_DEMO_SIZE = 128


class Demo(NamedTuple):
    run: TrainedRun
    report: dict[str, Any]
    predictions: Predictions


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
