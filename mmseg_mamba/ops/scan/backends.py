"""Chooses the back end that scans on a device."""

import importlib
import os
import shutil
import sysconfig
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from ...utils.errors import InputError
from .contract import CHUNK, Plan, ViewingPlan

_MODULES = {
    "numba": "numba_scan",
    "triton": "triton_scan",
    "mamba-ssm": "mamba_ssm_scan",
    "torch": "torch_scan",
}
_PREFERRED = {"cpu": ("numba",), "cuda": ("triton", "mamba-ssm")}
_ENVIRONMENT_VARIABLE = "MMSEG_MAMBA_SCAN"


@contextmanager
def default_backends() -> Iterator[None]:
    """Set `$MMSEG_MAMBA_SCAN` aside for a while."""
    with mock.patch.dict(os.environ, {_ENVIRONMENT_VARIABLE: "auto"}):
        yield


def choose_backend(device: torch.device | str, name: str = "auto") -> str:
    """Return the back end that `name` means on `device`, or raise if it can't run there.

    "auto" is `$MMSEG_MAMBA_SCAN` if that is set, else the first usable one for the device.
    """
    device = torch.device(device)
    if name == "auto":
        name = os.environ.get(_ENVIRONMENT_VARIABLE) or "auto"
    if name == "auto":
        return _first_usable(device)
    if name not in _MODULES:
        raise InputError(f"There is no scan back end {name!r}. Use auto, {', '.join(_MODULES)}.")
    if problem := _problem(name, device):
        raise InputError(f"The {name} scan back end can't run on {device}: {problem}.")
    return name


def backend_problems(device: torch.device | str) -> dict[str, str | None]:
    """For each back end, why it can't run on `device`, or None if it can."""
    return {name: _problem(name, torch.device(device)) for name in _MODULES}


@cache
def load_backend(name: str) -> Any:
    return importlib.import_module(f".{_MODULES[name]}", __package__)


def plan_with(backend: Any, tensors: Sequence[Any], channels_first: bool, softplus: bool) -> Plan:
    if hasattr(backend, "Plan") and tensors[1].numel():
        return backend.Plan(tensors, channels_first, softplus)
    return ViewingPlan(backend, channels_first, softplus)


@cache
def _first_usable(device: torch.device) -> str:
    passed_over = []
    for name in (*_PREFERRED.get(device.type, ()), "torch"):
        problem = _problem(name, device)
        if problem is None:
            break
        passed_over.append(f"{name}: {problem}")
    if passed_over:
        reasons = "; ".join(passed_over)
        cost = ", which is many times slower" if name == "torch" else ""
        warnings.warn(
            f"Scanning on {device} with the {name} back end{cost} ({reasons}).", stacklevel=2
        )
    return name


@cache
def _problem(name: str, device: torch.device) -> str | None:
    if name != "torch" and name not in _PREFERRED.get(device.type, ()):
        return "it needs the CPU" if name == "numba" else "it needs a CUDA device"
    try:
        backend = load_backend(name)
        # A GPU kernel is built for the user's card and driver, and can import yet fail to launch.
        if device.type == "cuda" and name != "torch" and not agrees_with_torch(backend, device):
            return "its results on a small scan are wrong"
    except Exception as error:  # a broken binary package can raise anything
        if name == "triton" and not isinstance(error, ImportError) and (lack := _missing_tools()):
            return (
                f"it needs {lack} at first use. On Debian or Ubuntu, run "
                f"`apt install gcc python{sysconfig.get_python_version()}-dev`; with conda, "
                "`conda install gcc`"
            )
        return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    return None


def _missing_tools() -> str:
    """What Triton would lack here to build its launcher, which is a C extension."""
    has_compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    has_headers = Path(sysconfig.get_config_var("INCLUDEPY") or "", "Python.h").exists()
    tools = {"a C compiler": has_compiler, "Python's headers": has_headers}
    return " and ".join(tool for tool, is_there in tools.items() if not is_there)


def agrees_with_torch(backend: Any, device: torch.device) -> bool:
    """Whether `backend` matches plain PyTorch in each layout, forward and backward."""
    generator = torch.Generator().manual_seed(0)
    length, channels, state = 4 * CHUNK + 3, 5, 2  # long enough to be cut into segments

    def random(*shape: int) -> torch.Tensor:
        values = torch.rand(1, *shape, generator=generator, dtype=torch.float32, device="cpu")
        return values.to(device)

    x, delta, dy = (random(1, length, channels) for _ in range(3))
    B, C = (random(1, length, state) for _ in range(2))
    D, bias = (random(channels) for _ in range(2))
    tensors = x, delta, -random(channels, state), B, C, D, bias, None

    # As `selective_scan_fn` has them.
    first = [t[0].mT.contiguous() if t.ndim == 4 else t[0] for t in (*tensors[:-1], dy)]

    def results(scan: Any) -> Iterator[torch.Tensor]:
        for given, gradient, channels_first in (
            (tensors, dy, False),
            ((*first[:-1], None), first[-1], True),
        ):
            plan = plan_with(scan, given, channels_first, softplus=True)
            y, states = plan.forward(given, every_chunk=True)
            yield from (y, *plan.backward(given, states, gradient))

    pairs = zip(results(backend), results(load_backend("torch")), strict=True)
    return all(torch.allclose(got, expected, rtol=1e-3, atol=1e-3) for got, expected in pairs)
