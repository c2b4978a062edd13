"""What several commands share."""

import argparse
import os
import shlex
import subprocess

from mmengine.config import Config, DictAction

from ..engine.configs import load_config, use_data


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, metavar="KEY=VALUE",
        help="override settings, such as train_cfg.max_iters=200",
    )  # fmt: skip


def add_run_options(parser: argparse.ArgumentParser, default_work_dir: str) -> None:
    parser.add_argument("--data", nargs="+", default=[], metavar="DIR", help="dataset folders")
    parser.add_argument("--work-dir", metavar="DIR", help=f"default: {default_work_dir}")
    add_config_options(parser)
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", default="0", help=argparse.SUPPRESS)


def config_of(arguments: argparse.Namespace) -> Config:
    os.environ.setdefault("LOCAL_RANK", arguments.local_rank)
    config = load_config(arguments.config, arguments.cfg_options)
    config.launcher = arguments.launcher
    if arguments.data:
        use_data(config, arguments.data)
    return config


def shell_command(*words: object) -> str:
    """A command line that the user can paste, whatever their paths hold."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([str(word) for word in words])
