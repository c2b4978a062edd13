"""Write a mask for each image, and a map with hectares for each georeferenced scene."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from .. import api
from ..prediction.jobs import Prediction
from ..prediction.video.objects import Polygon
from ..utils.console import new_console, say
from ..utils.errors import IncompleteError, InputError
from .options import (
    add_band_options,
    add_cloud_options,
    add_device_option,
    add_fast_path_options,
    add_import_option,
    add_simplify_option,
    keywords,
)
from .printing import print_predicted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("model", type=Path, help="a model.pth, an exported .onnx file, or water-index")
    option(
        "inputs", nargs="+", metavar="input", help="images, scenes, folders, quoted globs or videos"
    )
    option("--out", type=Path, required=True, metavar="DIR", help="where results go")
    option("--overlay", "--preview", action="store_true", help="also write <stem>_overlay.png")
    add_band_options(parser)
    option("--scale", type=float, nargs="+", metavar="X", help="multiply values, by band or all")
    option("--offset", type=float, nargs="+", metavar="X", help="then add this")
    option(
        "--min-size", type=int, default=0, metavar="PIXELS", help="remove smaller specks and holes"
    )
    add_device_option(parser)
    add_fast_path_options(parser)
    add_import_option(parser)

    option = parser.add_argument_group("georeferenced scenes").add_argument
    option("--confidence", action="store_true", help="also write <stem>_confidence.tif")
    option("--polygons", action="store_true", help="also write <stem>.gpkg")
    add_simplify_option(option)
    option("--aoi", type=Path, metavar="FILE", help="map only the ground within these polygons")
    option("--mosaic", action="store_true", help="also join the maps into mosaic.tif")
    option("--resample", action="store_true", help="run at the model's ground resolution")
    add_cloud_options(option)
    option("--tile", type=int, metavar="PIXELS", help="default: the model's")
    option("--stride", type=int, metavar="PIXELS", help="default: the model's")
    option(
        "--ray", metavar="ADDRESS", help="spread the inputs over a Ray cluster; local starts one"
    )
    option("--workers", type=int, metavar="N", help="for --ray local; default: one a core")

    option = parser.add_argument_group("video: files, globs, camera:N or a URL").add_argument
    option(
        "--zone", action="append", default=[], metavar="[NAME=]X,Y,X,Y,...",
        help="a polygon in the frame's pixels; may be repeated",
    )  # fmt: skip
    option(
        "--objects",
        nargs="+",
        default=[],
        metavar="CLASS",
        help="default: not water, sky, track and the like",
    )
    option(
        "--patience", type=float, default=1.0, metavar="SECONDS", help="until no_signal; default: 1"
    )
    option("--duration", type=float, default=math.inf, metavar="SECONDS", help="stop a live source")


def run(arguments: argparse.Namespace) -> int:
    arguments.zone = _zones(arguments.zone)
    try:
        predictions, status = api.predict(**keywords(arguments), on_result=_print_result), 0
    except IncompleteError as error:  # each failure has been printed
        predictions, status = error.result, 1
    print_predicted(predictions, arguments.out)
    return status


def _zones(given: Sequence[str]) -> dict[str, Polygon]:
    zones: dict[str, Polygon] = {}
    for number, text in enumerate(given, 1):
        name, _, corners = text.rpartition("=")
        name = name or f"zone{number}"
        if name in zones:
            raise InputError(f"--zone {text} needs a name of its own.")
        try:
            values = [float(value) for value in corners.replace(",", " ").split()]
            zones[name] = list(zip(values[::2], values[1::2], strict=True))
        except ValueError:
            raise InputError(f"--zone {text} needs three or more X,Y corners.") from None
    return zones


def _print_result(result: Prediction) -> None:
    if result.error:
        new_console(stderr=True).print(f"error: {result.error}")
    elif areas := result.areas:
        sizes = ", ".join(
            f"{name} {pixels} pixels" if hectares is None else f"{name} {hectares:.4f} ha"
            for _, name, pixels, hectares in areas["rows"]
        )
        reason = f" (no hectares: {areas['why_none']})" if areas["why_none"] else ""
        method = f" (by {result.method})" if result.method else ""
        say(f"{result.source}: {sizes}{reason}{method}")
    elif video := result.video:
        rate = video["frames"] / video["seconds"]
        say(
            f"{result.source}: {video['frames']} frames at {rate:.1f} "
            f"a second, {video['dropped']} dropped. Wrote {result.files['log']}"
        )
