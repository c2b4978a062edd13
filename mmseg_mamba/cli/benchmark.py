"""Measure the size and speed of configs or models, with no dataset."""

import argparse
from typing import Any

from .. import api
from ..utils.console import print_table, say
from .options import (
    add_config_options,
    add_device_option,
    add_import_option,
    add_precision_option,
    keywords,
)
from .printing import print_json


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


def run(arguments: argparse.Namespace) -> int:
    show = print_json if arguments.json else _print
    show(api.benchmark(**keywords(arguments)))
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
