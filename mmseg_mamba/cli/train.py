"""Train a network."""

import argparse
import time
import warnings
from pathlib import Path

from mmengine.config import Config
from mmengine.device import get_device

from ..console import clock, say
from ..engine import PixelRunner, SegRunner
from ..engine.configs import default_work_dir
from ..engine.mixed_precision import use_mixed_precision
from ..engine.work_dir import CONFIG_FILE, MODEL_FILE
from .common import add_run_options, config_of, shell_command
from .process import reuse_freed_memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or a shipped name such as quick/hymambanet")
    add_run_options(parser, "work_dirs/<config>_<data>")
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint")
    parser.add_argument("--amp", action="store_true", help="train in mixed precision")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")


def run(arguments: argparse.Namespace) -> int:
    config = config_of(arguments)
    work_dir = Path(arguments.work_dir or default_work_dir(config, arguments.data))
    config.resume = arguments.resume or config.get("resume", False)
    config.compile = config.get("compile") or arguments.compile
    if arguments.amp and "optim_wrapper" in config:
        use_mixed_precision(config)
    # Of depthwise weights in several processes: they differ only along the axis of length 1.
    warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
    train(config, work_dir)
    say(
        "Test it: "
        + shell_command("mmseg-mamba", "test", work_dir / CONFIG_FILE, work_dir / MODEL_FILE)
    )
    return 0


def train(config: Config, work_dir: Path) -> None:
    start = time.monotonic()
    config.work_dir = str(work_dir)
    if get_device() == "cpu":
        reuse_freed_memory()
    runner = PixelRunner if config.get("runner_type") == "PixelRunner" else SegRunner
    runner.from_cfg(config).train()
    say(f"Trained in {clock(time.monotonic() - start)}. Model: {work_dir / MODEL_FILE}")
