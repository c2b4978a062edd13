"""Chooses the back end that scans on a device."""

import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import cast
from unittest import mock

import torch

from ...utils.errors import InputError
from .contract import CHUNK, Backend, ScanInputs

_MODULES = {
    "numba": "numba_scan",
    "triton": "triton_scan",
    "mamba-ssm": "mamba_ssm_scan",
    "torch": "torch_scan",
}
_PREFERRED = {"cpu": ("numba",), "cuda": ("triton", "mamba-ssm")}
_ENVIRONMENT_VARIABLE = "MMSEG_MAMBA_SCAN"


def requested_backend(name: str) -> str:
    return (os.environ.get(_ENVIRONMENT_VARIABLE) or "auto") if name == "auto" else name


@contextmanager
def default_backends() -> Iterator[None]:
    """Set `$MMSEG_MAMBA_SCAN` aside for a while."""
    with mock.patch.dict(os.environ, {_ENVIRONMENT_VARIABLE: "auto"}):
        yield


def choose_backend(device: torch.device | str, name: str = "auto") -> str:
    """Return the back end that `name` means on `device`, or raise if it can't run there.

    "auto" is `$MMSEG_MAMBA_SCAN` if that is set, else the first usable one for the device.
    """
    device, name = torch.device(device), requested_backend(name)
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
def load_backend(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f".{_MODULES[name]}", __package__))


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
        warnings.warn(f"Scanning with the {name} back end on {device} ({reasons}).", stacklevel=2)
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
        return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    return None


def agrees_with_torch(backend: Backend, device: torch.device) -> bool:
    """Whether `backend` matches plain PyTorch on a small scan, forward and backward."""
    generator = torch.Generator().manual_seed(0)
    length, channels, state = CHUNK + 3, 5, 2

    def random(*shape: int) -> torch.Tensor:
        values = torch.rand(1, *shape, generator=generator, dtype=torch.float32, device="cpu")
        return values.to(device)

    x, delta, dy = (random(1, length, channels) for _ in range(3))
    B, C = (random(1, length, state) for _ in range(2))
    D, bias = (random(channels) for _ in range(2))
    inputs = ScanInputs(x, delta, -random(channels, state), B, C, D, bias, None)

    def results(scan: Backend) -> tuple[torch.Tensor, ...]:
        y, states = scan.forward(inputs, True, True)
        return y, *scan.backward(inputs, True, states, dy)

    pairs = zip(results(backend), results(load_backend("torch")), strict=True)
    return all(torch.allclose(got, expected, rtol=1e-3, atol=1e-3) for got, expected in pairs)
