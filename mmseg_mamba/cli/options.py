"""The options that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmengine.config import DictAction

from ..inference.backends.torch import PRECISIONS

_NOT_KEYWORDS = ("command", "json", "local_rank")


class _Settings(DictAction):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        for value in values:
            if "=" not in value:
                parser.error(f"--cfg-options takes KEY=VALUE, not {value}")
        super().__call__(parser, namespace, values, option_string)


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1; default: a GPU if there is one")


def add_precision_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="auto",
        help="auto: a half type if training found that it gives the same masks",
    )  # fmt: skip


def add_fast_path_options(parser: argparse.ArgumentParser) -> None:
    add_precision_option(parser)
    parser.add_argument(
        "--no-optimize",
        dest="optimize",
        action="store_false",
        help="run the network as it was built",
    )


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options", nargs="+", action=_Settings, default={}, metavar="KEY=VALUE",
        help="override settings, such as train_cfg.max_iters=200",
    )  # fmt: skip


def add_run_options(parser: argparse.ArgumentParser, default_work_dir: str) -> None:
    parser.add_argument("--data", nargs="+", default=[], metavar="DIR", help="dataset folders")
    parser.add_argument("--work-dir", metavar="DIR", help=f"default: {default_work_dir}")
    add_config_options(parser)
    add_device_option(parser)
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", default="0", help=argparse.SUPPRESS)


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The parsed arguments, as the keywords of the command's function."""
    return {key: value for key, value in vars(arguments).items() if key not in _NOT_KEYWORDS}


def add_import_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import", dest="imports", action="append", default=[], metavar="MODULE",
        help="import a module that registers parts of your own",
    )  # fmt: skip


def add_band_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("--bands", nargs="+", metavar="BAND", help="which to read, by name or from 1")
    option("--nodata", metavar="VALUE", help="in place of the files' own, or of a fill; or none")


def add_cloud_options(option: Callable[..., object]) -> None:
    option(
        "--cloud-mask", metavar="FILE",
        help="a raster, in which {stem} stands for each scene's stem; or none, not even its own",
    )  # fmt: skip
    option("--cloud-values", type=float, nargs="+", metavar="X", help="default: by the mask's kind")


def add_simplify_option(option: Callable[..., object]) -> None:
    option("--simplify", type=float, default=0, metavar="METRES", help="smooth the polygons")


def add_label_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument_group("labels").add_argument
    option(
        "--labels", type=Path, nargs="+", required=True, metavar="FILE",
        help="rasters or polygons, or a folder of them; {stem} stands for each scene's stem",
    )  # fmt: skip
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
