"""The options with which `tile` and `score` read labels."""

import argparse
from pathlib import Path

from ..datasets.scene_labels import LabelOptions
from ..errors import InputError


def add_label_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument_group("labels").add_argument
    option("--labels", type=Path, required=True, metavar="FILE", help="a raster, or polygons")
    option(
        "--field", metavar="NAME", help="the polygons' class field; without it, all are one class"
    )
    option("--layer", metavar="NAME", help="if the file has several")
    option(
        "--classes", nargs="+", default=[], metavar="NAME[=VALUE,...]",
        help="in id order, such as: land=other water=2",
    )  # fmt: skip
    option("--ignore", nargs="+", default=[], metavar="VALUE", help="values to leave out")
    option("--aoi", type=Path, metavar="FILE", help="polygons around the labelled area")
    option("--fully-labelled", action="store_true", help="the labels cover the whole of each scene")


def label_options(arguments: argparse.Namespace) -> LabelOptions:
    classes: dict[str, list[str]] = {}
    for entry in arguments.classes:
        name, _, values = entry.partition("=")
        if not name or name in classes:
            raise InputError(f"--classes needs a new name in {entry!r}.")
        classes[name] = [value.strip() for value in values.split(",") if value.strip()]
    return LabelOptions(
        path=arguments.labels,
        class_field=arguments.field,
        layer=arguments.layer,
        classes=classes,
        ignore=arguments.ignore,
        aoi=arguments.aoi,
        fully_labelled=arguments.fully_labelled,
    )
