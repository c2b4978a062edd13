"""Train, test and predict on generated pictures; nothing is downloaded."""

import argparse
from itertools import count
from pathlib import Path

from ..compat import use_device
from ..console import say
from ..datasets.generated import write_generated_dataset
from ..engine.configs import load_config, use_data
from ..engine.trial import Trial
from ..engine.work_dir import MODEL_FILE
from ..errors import InputError
from ..inference.batch import ModelChoice
from ..inference.products import Order
from .common import add_device_option
from .predict import predict
from .test import test
from .train import train

_SIZE = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="default: work_dirs/demo")
    parser.add_argument("--iterations", type=int, default=200, help="default: 200")
    add_device_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.device:
        use_device(arguments.device)
    unused = (Path("work_dirs", f"demo_{n}" if n > 1 else "demo") for n in count(1))
    work_dir = arguments.work_dir or next(path for path in unused if not path.exists())
    if work_dir.exists() and any(work_dir.iterdir()):
        raise InputError(f"{work_dir} is not empty; choose another --work-dir.")
    data = work_dir / "generated"
    say("These pictures are generated: the scores show that the code runs, and nothing more.")
    write_generated_dataset(data, {"train": 96, "val": 16, "test": 8}, _SIZE)

    config = load_config("quick/hymambanet", {"train_cfg.max_iters": arguments.iterations})
    use_data(config, [str(data)])
    train(config, work_dir)
    test(Trial(config, work_dir / MODEL_FILE), work_dir)
    out = work_dir / "predictions"
    status = predict(
        ModelChoice(work_dir / MODEL_FILE), [data / "images" / "test"], out, Order(overlay=True)
    )
    say(f"Overlay: {min(out.glob('*_overlay.png'))}")
    return status
