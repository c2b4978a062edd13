"""Reads a tested run from its work dir, as text: nothing there is executed or unpickled."""

import ast
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..config.work_dir import CONFIG_FILE, METRICS_FILE, MODEL_FILE
from ..testing.per_image import per_image_path, read_per_image
from ..utils.errors import InputError
from ..utils.text import last_part, shell_command
from .groups import Curve, Curves, Run
from .table import COSTS, OBSTACLE_SCORES, SCORES, SCORES_OF_A_CLASS

_SHAPE_THE_MODEL = (
    "model", "data_preprocessor", "train_dataloader", "train_cfg", "optim_wrapper",
    "param_scheduler", "auto_scale_lr", "custom_hooks", "load_from",
)  # fmt: skip
_OF_THE_MACHINE = ("num_workers", "persistent_workers", "pin_memory", "cache_mb", "rgb", "held_out")
_UNKNOWN = "unknown"


def read_runs(given: Sequence[Path]) -> list[Run]:
    """Read the runs in these work dirs. One that is named twice counts once."""
    runs, problems = {}, []
    for path in given:
        try:
            file = _metrics_file(path)
            runs[file.resolve()] = read_run(file, str(path))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError.listing("The comparison", problems)
    return list(runs.values())


def _metrics_file(path: Path) -> Path:
    file = path if path.suffix == ".json" and not path.is_dir() else path / METRICS_FILE
    if file.is_file():
        return file
    if (path / MODEL_FILE).is_file():
        command = shell_command("mmseg-mamba", "test", path / CONFIG_FILE, path / MODEL_FILE)
        raise InputError(f"{path} has not been tested. Run: {command}")
    if not path.exists():
        raise InputError(f"{path} is missing.")
    raise InputError(f"{path} is not a work dir: it holds no {METRICS_FILE} and no {MODEL_FILE}.")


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
    settings = read_settings(trained_in)
    images_file, obstacles = per_image_path(metrics_file), report.get("obstacles") or {}
    per_image = read_per_image(images_file) if images_file.is_file() else None
    if per_image and per_image.confusion_matrix != report["confusion_matrix"]:
        per_image = None  # of an earlier test
    return Run(
        label=label,
        config=str(report["config"] or label),
        seed=None if report["seed"] is None else int(report["seed"]),
        scores={heading: _number(report[key]) for key, heading in SCORES.items()}
        | {heading: _number(obstacles.get(key)) for key, heading in OBSTACLE_SCORES.items()}
        | {
            heading: report.get(key) and _number(report[key] / unit)
            for key, (heading, unit) in COSTS.items()
        },
        class_scores={
            name: {score: _number(found[score]) for score in SCORES_OF_A_CLASS}
            for name, found in report["classes"].items()
        },
        conditions=_conditions(report, settings or {}),
        labelled_pixels=tuple(sum(row) for row in report["confusion_matrix"]),
        settings=settings,
        curves=read_curves(trained_in),
        folders=report["folders"] or {report["data"][0]: report},
        trained_on=_training_folders(trained_in),
        per_image=per_image,
        test_arguments=[
            *(str(trained_in / name) for name in (CONFIG_FILE, last_part(str(checkpoint)))),
            *("--data", *report["data"], "--split", report["split"]),
            *(["--tta"] if report["tta"] else []),
            *(["--cfg-options", *options] if (options := _test_options(report)) else []),
            *(["--work-dir", str(work_dir)] if trained_in != work_dir else []),
        ],
    )


def _test_options(report: Mapping[str, Any]) -> list[str]:
    return [f"{key}={value}" for key, value in report.get("cfg_options", {}).items()]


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
        "Test options": " ".join(_test_options(report)) or "none",
        "Device": timing["device"],
        "Test precision": report["precision"],
    }
    return {heading: _UNKNOWN if value is None else str(value) for heading, value in found.items()}


def read_settings(work_dir: Path) -> dict[str, str] | None:
    """The settings that shape the model, by the dotted names of `--cfg-options`."""
    path = work_dir / CONFIG_FILE
    if not path.is_file():
        return None
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    return {
        key: value
        for statement in statements
        if isinstance(statement, ast.Assign)
        and (name := ast.unparse(statement.targets[0])) in _SHAPE_THE_MODEL
        for key, value in _flattened(name, statement.value)
    }


def _training_folders(work_dir: Path) -> list[str]:
    path = work_dir / CONFIG_FILE
    statements = ast.parse(path.read_bytes()).body if path.is_file() else []
    stated = (each for each in statements if ast.unparse(each).startswith("resolved_for ="))
    nodes = (node for each in stated for node in ast.walk(each))
    return [str(node.value) for node in nodes if isinstance(node, ast.Constant)]


def _flattened(key: str, node: ast.expr) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Call) and node.keywords and not node.args:  # dict(name=value)
        for entry in node.keywords:
            if entry.arg not in _OF_THE_MACHINE:
                yield from _flattened(f"{key}.{entry.arg}", entry.value)
    elif isinstance(node, ast.List | ast.Tuple) and any(isinstance(n, ast.Call) for n in node.elts):
        for index, item in enumerate(node.elts):
            yield from _flattened(f"{key}.{index}", item)
    elif key.endswith(".data_root"):
        roots = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
        yield key, " + ".join(last_part(str(root)) for root in roots)
    else:
        yield key, ast.unparse(node)


def read_curves(work_dir: Path) -> Curves:
    """A resumed run's later log replaces what it repeats."""
    losses: Curve = {}
    validation: dict[str, Curve] = {}
    for log in sorted(work_dir.glob("*/vis_data/scalars.json")):
        iteration = 0
        for line in log.read_bytes().splitlines():
            with suppress(
                ValueError, KeyError, TypeError, AttributeError
            ):  # a kill can cut a line off
                entry = json.loads(line)
                if "loss" in entry:
                    iteration = int(entry["step"])
                    if math.isfinite(entry["loss"]):
                        losses[iteration] = entry["loss"]
                elif iteration:  # else the log is of MMSeg's test script
                    # In a schedule by epochs, the step of a validation is its epoch.
                    step = max(iteration, int(entry["step"]))
                    for name, score in entry.items():
                        validation.setdefault(name, {})[step] = float(score)
    return Curves(losses, validation)
