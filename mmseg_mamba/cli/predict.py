"""Write a mask for each image."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from ..engine.progress import Meter, new_console, say
from ..errors import InputError
from ..inference import Predictor
from ..inference.batch import plan_jobs, run_job
from .common import add_device_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a model.pth")
    parser.add_argument("inputs", type=Path, nargs="+", metavar="input", help="images or folders")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where masks go")
    parser.add_argument("--overlay", action="store_true", help="also write <stem>_overlay.png")
    parser.add_argument("--bands", type=int, nargs="+", metavar="N", help="which to read, from 1")
    add_device_option(parser)
    parser.add_argument(
        "--import", dest="modules", action="append", default=[], metavar="MODULE",
        help="import a module that registers parts of your own",
    )  # fmt: skip


def run(arguments: argparse.Namespace) -> int:
    for module in arguments.modules:
        _import(module)
    predictor = Predictor(arguments.model, arguments.device, arguments.bands)
    return predict(predictor, arguments.inputs, arguments.out, arguments.overlay)


def predict(predictor: Predictor, inputs: Sequence[Path], out: Path, with_overlays: bool) -> int:
    """A bad image is reported and the rest go on; the exit status then is 1."""
    jobs = plan_jobs(inputs, out, with_overlays)
    written = 0
    with Meter("Image", len(jobs)) as meter:
        for done, job in enumerate(jobs, 1):
            try:
                run_job(predictor, job, with_overlays)
                written += 1
            except InputError as error:
                new_console(stderr=True).print(f"error: {error}")
            meter.update(done)
    if written:
        ids = ", ".join(f"{index} {name}" for index, name in enumerate(predictor.classes))
        say(f"Wrote {written} of {len(jobs)} masks to {out} (pixel values: {ids})")
    return int(written < len(jobs))


def _import(module: str) -> None:
    sys.path.append(str(Path.cwd()))  # an installed command does not look here by itself
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"--import {module} failed: {error}.") from None
