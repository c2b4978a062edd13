"""Reads what a training left in its work dir, as text: nothing there is executed or unpickled."""

import ast
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..evaluation.comparison.networks import Curve
from ..text import last_part
from .work_dir import CONFIG_FILE

_SHAPE_THE_MODEL = (
    "model", "data_preprocessor", "train_dataloader", "train_cfg", "optim_wrapper",
    "param_scheduler", "auto_scale_lr", "custom_hooks", "load_from",
)  # fmt: skip
_OF_THE_MACHINE = ("num_workers", "persistent_workers", "pin_memory", "cache_mb")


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


def read_curves(work_dir: Path) -> tuple[Curve, Curve]:
    """The loss and the validation mIoU. A resumed run's later log replaces what it repeats."""
    losses: Curve = {}
    validation: Curve = {}
    for log in sorted(work_dir.glob("*/vis_data/scalars.json")):
        iteration = 0
        for line in log.read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):  # a kill can cut a line off
                entry = json.loads(line)
                if "loss" in entry:
                    iteration = int(entry["step"])
                    if math.isfinite(entry["loss"]):
                        losses[iteration] = entry["loss"]
                elif iteration:  # else the log is of MMSeg's test script
                    # In a schedule by epochs, the step of a validation is its epoch.
                    validation[max(iteration, int(entry["step"]))] = float(entry["mIoU"])
    return losses, validation
