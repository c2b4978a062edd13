"""Reads a tested run from its work dir, for comparing."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation.comparison.networks import Run
from ..evaluation.comparison.table import OBSTACLE_SCORES, SCORES, SCORES_OF_A_CLASS
from ..evaluation.per_image import per_image_path, read_per_image
from ..text import last_part
from .training_record import read_curves, read_settings
from .work_dir import CONFIG_FILE

_UNKNOWN = "unknown"


def read_run(metrics_file: Path, label: str) -> Run:
    try:
        return _run_of(json.loads(metrics_file.read_bytes()), metrics_file, label)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{metrics_file} is not as `mmseg-mamba test` wrote it: {cause}") from None


def _run_of(report: dict[str, Any], metrics_file: Path, label: str) -> Run:
    checkpoint, work_dir = Path(report["checkpoint_path"]), metrics_file.parent
    # The recorded path is stale once a run has been moved; `test --work-dir` leaves it elsewhere.
    trained_in = work_dir if (work_dir / CONFIG_FILE).is_file() else checkpoint.parent
    settings, (losses, validation) = read_settings(trained_in), read_curves(trained_in)
    images_file, obstacles = per_image_path(metrics_file), report.get("obstacles") or {}
    per_image = read_per_image(images_file) if images_file.is_file() else None
    if per_image and per_image.confusion_matrix != report["confusion_matrix"]:
        per_image = None  # of an earlier test
    return Run(
        label=label,
        config=str(report["config"] or label),
        seed=None if report["seed"] is None else int(report["seed"]),
        scores={heading: _number(report[key]) for key, heading in SCORES.items()}
        | {heading: _number(obstacles.get(key)) for key, heading in OBSTACLE_SCORES.items()},
        class_scores={
            name: {score: _number(found[score]) for score in SCORES_OF_A_CLASS}
            for name, found in report["classes"].items()
        },
        conditions=_conditions(report, settings or {}),
        labelled_pixels=tuple(sum(row) for row in report["confusion_matrix"]),
        settings=settings,
        losses=losses,
        validation=validation,
        per_image=per_image,
        test_arguments=[
            *(str(trained_in / name) for name in (CONFIG_FILE, last_part(str(checkpoint)))),
            *("--data", *report["data"], "--split", report["split"]),
            *["--tta"] * bool(report["tta"]),
            *["--work-dir", str(work_dir)] * (trained_in != work_dir),
        ],
    )


def _number(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise ValueError(f"a score is {value}")
    return value


def _conditions(report: Mapping[str, Any], settings: Mapping[str, str]) -> dict[str, str]:
    lengths = (
        f"{settings[key]} {unit}"
        for key, unit in (("train_cfg.max_iters", "iterations"), ("train_cfg.max_epochs", "epochs"))
        if key in settings
    )
    roots = (value for key, value in settings.items() if key.endswith(".data_root"))
    pretrained, kept, timing = report["pretrained"], report["checkpoint"], report["timing"]
    found = {
        "Test data": " + ".join(map(last_part, report["data"])),
        "Split": report["split"],
        "Training data": next(roots, None),
        "Effective batch": report["effective_batch"],
        "Pretraining": None if pretrained is None else ", ".join(pretrained) or "none",
        "Schedule": next(lengths, None),
        "Training precision": report["training_precision"],
        "Checkpoint": f"iteration {report['iteration']}"
        if kept == "last" and report["iteration"]
        else kept,
        "Input": "x".join(map(str, timing["network_input"] or ["native"])),
        "TTA": "yes" if report["tta"] else "no",
        "Device": timing["device"],
        "Test precision": report["precision"],
    }
    return {heading: _UNKNOWN if value is None else str(value) for heading, value in found.items()}
