"""Measure the size and speed of configs or models, with no dataset."""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from ..console import print_table, say
from ..engine.benchmark import Settings, measure
from ..errors import InputError
from .common import (
    add_config_options,
    add_device_option,
    add_import_option,
    add_precision_option,
    import_modules,
)
from .process import quieten_libraries, reuse_freed_memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("names", nargs="+", metavar="config", help="configs, model.pth files or .onnx files")
    option("--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"), help="default: each one's own")
    option("--batch", type=int, help="in training; default: the recipe's; 0 leaves training out")
    option("--seconds", type=float, default=3.0, help="for each timing; default: 3")
    option("--json", action="store_true", help="print JSON")
    add_device_option(parser)
    add_precision_option(parser)
    add_config_options(parser)
    add_import_option(parser)


def _in_worker(name: str, settings: Settings, modules: list[str]) -> dict[str, Any]:
    quieten_libraries()
    import_modules(modules)
    return measure(name, settings, before_training=reuse_freed_memory)


def run(arguments: argparse.Namespace) -> int:
    if min(arguments.size or [1]) < 1 or (arguments.batch or 0) < 0:
        raise InputError("--size must be at least 1 by 1, and --batch not negative.")
    settings = Settings(
        arguments.size and tuple(arguments.size), arguments.device, arguments.precision,
        arguments.seconds, arguments.batch, arguments.cfg_options,
    )  # fmt: skip
    rows = []
    for name in arguments.names:
        # A process for each, so that none inherits another's memory or warm caches.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                rows.append(pool.submit(_in_worker, name, settings, arguments.modules).result())
            except BrokenProcessPool:
                raise InputError(
                    f"{name} was killed; is there too little memory? Try --batch 1."
                ) from None
    if arguments.json:
        say(json.dumps(rows, indent=1))
    else:
        _print(rows)
    return 0


def _print(rows: list[dict[str, Any]]) -> None:
    columns = [
        "size",
        "type",
        "params M",
        "GMACs",
        "median ms",
        "p99 ms",
        "spread %",
        "FPS",
        "peak MB",
        "train img/s",
    ]

    def cells(row: dict[str, Any]) -> list[Any]:
        return [
            "x".join(map(str, row["size"])),
            row["precision"],
            row["params"] and row["params"] / 1e6,
            row["macs"] and row["macs"] / 1e9,
            row["latency_ms"],
            row["latency_p99_ms"],
            round(row["spread_percent"]),
            row["fps"],
            row["peak_memory_mb"] and round(row["peak_memory_mb"]),
            row["train_images_per_s"],
        ]

    print_table("Network", columns, [(row["name"], cells(row)) for row in rows])
    devices = " and ".join(dict.fromkeys(row["device"] for row in rows))
    say(
        f"On {devices}. Latency is from picture to mask at batch 1, warm; spread is the range of "
        "its middle half. Peak memory is in inference: torch's on a GPU, the process's on a CPU. "
        "Training is in float32, without data loading. Configs have random weights."
    )
