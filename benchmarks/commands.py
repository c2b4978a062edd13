"""Each command, from the shell and as a function, on a small input and on a tenfold one.

Give the `model.pth` of a tested run on a camera's frames, the folder that it was trained on, with
900 images or more and a `dataset.yaml`, and a scene with named bands to repeat. Each time is of one
run with an empty cache. The function has been called before.
"""

import argparse
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import cv2
from measure import hardware, print_table
from monitoring import prepare
from scene import write_scene
from video import write_pan

import mmseg_mamba
from mmseg_mamba.datasets.dataset import open_folders
from mmseg_mamba.utils.process import quieten_libraries

OUT = Path("out")
Call = tuple[str, list[Any], dict[str, Any]]


def write_inputs(model: Path, data: Path, example: Path, scale: int) -> dict[str, Call]:
    """Fill the current folder, and return each command with its arguments and options."""
    (folder,) = open_folders(str(data), None, None)
    for name in "photos", "data":
        Path(name).mkdir()
    shutil.copy(data / "dataset.yaml", "data")
    for number, sample in enumerate(folder.samples("train")[: 90 * scale]):
        for path in sample.image, sample.mask:
            copy = "data" / path.relative_to(data)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        cv2.imwrite(f"photos/{number}.jpg", cv2.resize(cv2.imread(str(sample.image)), (1280, 720)))
    write_pan(Path("clip.mp4"), sample.image, (720, 1280), 90 * scale)
    side = round(2500 * scale**0.5)
    write_scene(Path("rgb.tif"), sample.image, side)
    prepare(Path(), example, side)
    runs = [shutil.copytree(model.parent, f"runs/{number}") for number in range(2 * scale)]
    steps = {"train_cfg.max_iters": 10 * scale}
    exported = {"out": OUT / "a.onnx", "size": [round(8 * scale**0.5) * 32] * 2}
    maps, out = ["maps/product.tif", "later.tif"], {"out": OUT}
    return {
        "`predict`, photos": ("predict", [model, "photos"], out),
        "The same with `--overlay`": ("predict", [model, "photos"], out | {"overlay": True}),
        "`predict`, video": ("predict", [model, "clip.mp4"], out),
        "`predict`, RGB scene": ("predict", [model, "rgb.tif"], out),
        "`predict water-index`": ("predict", ["water-index", "product"], out),
        "`check`": ("check", ["data"], {"sheet": OUT / "a.png"}),
        "`train`": ("train", [], {"data": "data", "work_dir": OUT, "cfg_options": steps}),
        "`export`": ("export", [model], exported),
        "`compare`": ("compare", [runs], {"out": OUT / "a.html"}),
        "`test`": ("test", [model], {"data": "data", "split": "all", "work_dir": OUT}),
        "`tile`": ("tile", ["product"], out | {"labels": maps[0]}),
        "`score`": ("score", maps[1:], {"labels": maps[0]}),
        "`change`": ("change", maps, out),
        "`areas`": ("areas", [maps[0]], {"by": "by.gpkg", "out": OUT / "a.csv"}),
    }


def as_words(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}={each}" for key, each in value.items()]
    if isinstance(value, list):
        return [word for each in value for word in as_words(each)]
    return [] if value is True else [str(value)]


def in_shell(command: str, arguments: list[Any], options: dict[str, Any]) -> None:
    words = [sys.executable, "-m", "mmseg_mamba", command, *as_words(arguments)]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", *as_words(value)]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def in_python(command: str, arguments: list[Any], options: dict[str, Any]) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        getattr(mmseg_mamba, command)(*arguments, **options)


def seconds_of(way: Callable[..., None], folder: Path, call: Call) -> float:
    os.chdir(folder)
    shutil.rmtree(OUT, ignore_errors=True)
    os.environ["MMSEG_MAMBA_CACHE"] = tempfile.mkdtemp(dir=".")
    start = time.perf_counter()
    way(*call)
    return time.perf_counter() - start


def rows(given: argparse.Namespace, scratch: Path) -> Iterator[list[str]]:
    inputs = {}
    for scale in 1, 10:
        folder = scratch / str(scale)
        folder.mkdir()
        os.chdir(folder)
        inputs[folder] = write_inputs(given.model, given.data, given.scene, scale)
    small = scratch / "1"
    for name, call in inputs[small].items():
        if given.only and call[0] not in given.only:
            continue
        seconds_of(in_python, small, call)
        row = [name]
        for way in in_shell, in_python:
            times = [seconds_of(way, folder, calls[name]) for folder, calls in inputs.items()]
            row.append("{:.1f}, {:.1f}".format(*times))
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "model", "data", "scene":
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--only", nargs="+", metavar="COMMAND")
    given = parser.parse_args()
    quieten_libraries()
    header = ["Command", "From the shell, s: small, tenfold", "As a function"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(hardware("cpu"), header, rows(given, Path(scratch)))


if __name__ == "__main__":
    main()
