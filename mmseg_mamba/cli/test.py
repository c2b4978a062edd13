"""Score a checkpoint for mIoU and FPS."""

import argparse
import json
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process

from ..compat import join_process_group
from ..console import say
from ..engine.configs import default_work_dir
from ..engine.testing import run_trial
from ..engine.trial import Trial
from ..engine.work_dir import CONFIG_FILE, METRICS_FILE
from ..evaluation.per_image import per_image_path, write_per_image
from ..files import replacing
from .common import add_precision_option, add_run_options, config_of
from .scores import print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="the config that trained it, as a file or a shipped name")
    parser.add_argument("checkpoint", type=Path, help="such as work_dirs/<run>/model.pth")
    add_run_options(parser, "the checkpoint's run")
    parser.add_argument("--split", help="a split, or all; default: test if it has labels, else val")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the predicted masks")
    parser.add_argument("--show-dir", type=Path, metavar="DIR", help="write overlay pictures")
    parser.add_argument("--tta", action="store_true", help="average over flips and three scales")
    add_precision_option(parser)


def run(arguments: argparse.Namespace) -> int:
    config = config_of(arguments)
    join_process_group(config.launcher, config.get("env_cfg", {}).get("dist_cfg", {}))
    beside = arguments.checkpoint.parent
    own_run = beside if (beside / CONFIG_FILE).exists() else None
    elsewhere = f"{default_work_dir(config, arguments.data)}_test"
    work_dir = Path(arguments.work_dir or own_run or config.get("work_dir") or elsewhere)
    trial = Trial(
        config=config,
        checkpoint=arguments.checkpoint,
        split=arguments.split,
        tta=arguments.tta,
        precision=arguments.precision,
        options=arguments.cfg_options,
        mask_dir=arguments.out,
        overlay_dir=arguments.show_dir,
    )
    test(trial, work_dir)
    return 0


def test(trial: Trial, work_dir: Path) -> None:
    report, per_image = run_trial(trial)
    if not is_main_process():
        return
    title = f"The {report['split']} split, {report['images']} images"
    if per_image is None:
        say(f"{title}, has no labels to score. Wrote {trial.mask_dir or trial.overlay_dir}")
        return
    print_report(title, report)
    timing = report["timing"]
    size = timing["network_input"]
    say(
        f"FPS {report['fps']:.1f}: {timing['method']}; {timing['device']}, {report['precision']}; "
        f"pictures of {timing['mean_megapixels']:.2g} megapixels on average, "
        + (f"resized to {size[0]}x{size[1]}" if size else "at native scale")
        + (", with --tta" if report["tta"] else "")
    )
    _keep_if_of_another_test(work_dir / METRICS_FILE, report)
    with replacing(work_dir / METRICS_FILE) as partial:
        partial.write_text(json.dumps(report, indent=1, allow_nan=False), encoding="utf-8")
    write_per_image(per_image_path(work_dir / METRICS_FILE), per_image)
    say(f"Scores: {work_dir / METRICS_FILE}")


def _keep_if_of_another_test(path: Path, report: dict[str, Any]) -> None:
    if not path.exists():
        return
    with suppress(ValueError, KeyError, TypeError):
        earlier = json.loads(path.read_bytes())
        if all(earlier[key] == report[key] for key in ("data", "split", "checkpoint_path", "tta")):
            return
    names = (path.with_name(f"{path.stem}.{number}.json") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    if per_image_path(path).exists():
        per_image_path(path).replace(per_image_path(kept))
    say(f"The scores of another test are kept as {kept}")
