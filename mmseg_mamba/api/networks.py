"""Exports, measures and describes networks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device

from ..config.load import load_config, shipped_configs
from ..inference.deepness import export_for_deepness
from ..inference.export import Export, export_onnx
from ..ops import backend_problems, choose_backend
from ..testing.benchmark import Settings, measure_apart
from ..testing.complexity import network_complexity
from ..utils.errors import InputError
from ..utils.process import import_modules
from ..version import __version__
from .arguments import PathLike, Paths, listed


def export(
    model: PathLike,
    *,
    out: PathLike,
    size: Sequence[int] | None = None,
    target: str | None = None,
    imports: Sequence[str] = (),
) -> Export:
    """Export a model to ONNX, and check it against PyTorch. The `target` may be "deepness"."""
    if target not in (None, "deepness"):
        raise InputError(f"An export can be for deepness, not for {target!r}.")
    import_modules(imports)
    return (export_for_deepness if target else export_onnx)(Path(model), Path(out), _size(size))


def benchmark(
    names: Paths,
    *,
    size: Sequence[int] | None = None,
    batch: int | None = None,
    seconds: float = 3.0,
    device: str | None = None,
    precision: str = "auto",
    cfg_options: Mapping[str, Any] | None = None,
    imports: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Measure the size and speed of configs or models, each in a process of its own."""
    if (batch or 0) < 0:
        raise InputError("--batch must not be negative.")
    settings = Settings(_size(size), device, precision, seconds, batch, cfg_options or {})
    return [measure_apart(str(name), settings, imports) for name in listed(names)]


def info(
    config: PathLike | None = None, *, cfg_options: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Give a network's size or, without a config, describe the installation."""
    if config:
        return network_complexity(load_config(config, cfg_options))
    if cfg_options:
        raise InputError("--cfg-options needs a config.")
    device = get_device()
    problems = backend_problems(device)
    return {
        "version": __version__,
        "torch": str(torch.__version__),
        "device": device,
        "backend": choose_backend(device),
        "backends": {name: {"usable": not why, "problem": why} for name, why in problems.items()},
        "configs": list(shipped_configs()),
    }


def _size(size: Sequence[int] | None) -> tuple[int, int] | None:
    if size is not None and (len(size) != 2 or min(size) < 1):
        raise InputError("--size must be at least 1 by 1.")
    return None if size is None else (size[0], size[1])
