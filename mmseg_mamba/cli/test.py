"""Score a checkpoint for mIoU and FPS."""

import argparse
import json
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from rich import box
from rich.table import Table
from rich.text import Text

from ..compat import join_process_group
from ..engine.configs import default_work_dir
from ..engine.progress import new_console, say
from ..engine.testing import Trial, run_trial
from ..engine.work_dir import CONFIG_FILE, METRICS_FILE
from ..evaluation.confusion import CLASS_SCORES
from ..files import replacing
from .common import add_run_options, config_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="the config that trained it, as a file or a shipped name")
    parser.add_argument("checkpoint", type=Path, help="such as work_dirs/<run>/model.pth")
    add_run_options(parser, "the checkpoint's run")
    parser.add_argument("--split", help="default: test if it has labels, else val")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the predicted masks")
    parser.add_argument("--show-dir", type=Path, metavar="DIR", help="write overlay pictures")
    parser.add_argument("--tta", action="store_true", help="average over flips and three scales")


def run(arguments: argparse.Namespace) -> int:
    config = config_of(arguments)
    join_process_group(config.launcher, config.get("env_cfg", {}).get("dist_cfg", {}))
    beside = arguments.checkpoint.parent
    own_run = beside if (beside / CONFIG_FILE).exists() else None
    work_dir = Path(arguments.work_dir or own_run or default_work_dir(config, arguments.data))
    trial = Trial(
        config=config,
        checkpoint=arguments.checkpoint,
        split=arguments.split,
        tta=arguments.tta,
        options=arguments.cfg_options,
        mask_dir=arguments.out,
        overlay_dir=arguments.show_dir,
    )
    test(trial, work_dir)
    return 0


def test(trial: Trial, work_dir: Path) -> None:
    report = run_trial(trial)
    if not is_main_process():
        return
    for folder, of_folder in report["folders"].items():
        _print_scores(folder, of_folder)
    _print_scores(f"The {report['split']} split, {report['images']} images", report)
    timing = report["timing"]
    size = timing["network_input"]
    say(
        f"FPS {report['fps']:.1f}: {timing['method']}; {timing['device']}, {report['precision']}; "
        f"pictures of {timing['mean_megapixels']:.2g} megapixels on average, "
        + (f"resized to {size[0]}x{size[1]}" if size else "at native scale")
        + (", with --tta" if report["tta"] else "")
    )
    with replacing(work_dir / METRICS_FILE) as partial:
        partial.write_text(json.dumps(report, indent=1, allow_nan=False), encoding="utf-8")
    say(f"Scores: {work_dir / METRICS_FILE}")


def _shown(score: float | None) -> str:
    return "-" if score is None else f"{score:.2f}"


def _print_scores(title: str, scores: dict[str, Any]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Class", overflow="fold")
    for score in CLASS_SCORES:
        table.add_column(score, justify="right", no_wrap=True)
    for name, of_class in scores["classes"].items():
        table.add_row(Text(name), *(_shown(of_class[score]) for score in CLASS_SCORES))
    table.add_row("mean", *(_shown(scores[f"m{score}"]) for score in CLASS_SCORES), style="bold")
    say(f"\n{title}")
    new_console().print(table)
    say(
        f"mIoU {_shown(scores['mIoU'])}, pixel accuracy {_shown(scores['PixelAccuracy'])}, "
        f"Kappa {_shown(scores['Kappa'])}"
    )
