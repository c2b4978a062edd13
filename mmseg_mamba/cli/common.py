"""What several commands share."""

import argparse
import importlib
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config, DictAction

from ..compat import use_device
from ..datasets.image_files import is_tiff
from ..engine.configs import load_config, use_data
from ..errors import InputError
from ..inference.engine import PRECISIONS
from ..inference.planning import expand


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


def config_of(arguments: argparse.Namespace) -> Config:
    os.environ.setdefault("LOCAL_RANK", arguments.local_rank)
    if arguments.device:
        use_device(arguments.device)
    config = load_config(arguments.config, arguments.cfg_options)
    config.launcher = arguments.launcher
    if arguments.data:
        use_data(config, arguments.data)
    return config


def shell_command(*words: object) -> str:
    """A command line that the user can paste, whatever their paths hold."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([str(word) for word in words])


def add_import_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import", dest="modules", action="append", default=[], metavar="MODULE",
        help="import a module that registers parts of your own",
    )  # fmt: skip


def import_modules(modules: Sequence[str]) -> None:
    for module in modules:
        if not module or module.startswith("."):
            raise InputError(f"--import takes a module's name, such as my_parts, not {module!r}.")
        sys.path.append(str(Path.cwd()))  # an installed command does not look here by itself
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"--import {module} failed: {error}.") from None


def rasters_in(inputs: Sequence[Path]) -> list[Path]:
    """The files given, and the TIFFs of the folders and globs."""
    found = []
    for given in inputs:
        rasters = [path for path in expand(given)[0] if is_tiff(path) or path == given]
        if not rasters:
            raise InputError(f"{given} holds no TIFFs.")
        found += rasters
    return found
