import dataclasses
import importlib.util
import os
import sys
from typing import NamedTuple

import pytest
import torch

from mmseg_mamba.ops.scan import backends, operator

from . import fake_selective_scan_cuda


class Backend(NamedTuple):
    name: str
    device: str


def _forget_choices():
    for cached in (backends._problem, backends._first_usable, backends.load_backend):
        cached.cache_clear()
    operator._PLANS.clear()


@pytest.fixture(autouse=True)
def fresh_choices(monkeypatch):
    monkeypatch.delenv("MMSEG_MAMBA_SCAN", raising=False)
    _forget_choices()
    yield
    _forget_choices()


@pytest.fixture(autouse=True)
def quick_interpreter(monkeypatch):
    """Triton's interpreter patches its language at each call of a helper. Once a launch will do."""
    if not os.environ.get("TRITON_INTERPRET") or not importlib.util.find_spec("triton"):
        return
    from triton.runtime import interpreter

    usual, launch, scopes = interpreter._patch_lang, interpreter.GridExecutor.__call__, {}

    def patch_once(function):
        if function.__module__ not in scopes:
            scopes[function.__module__] = usual(function)
        return scopes[function.__module__]

    def launch_afresh(*arguments, **options):
        scopes.clear()
        return launch(*arguments, **options)

    monkeypatch.setattr(interpreter, "_patch_lang", patch_once)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch_afresh)
    # What it computes to find overflows is thrown away, unless it is debugging.
    options = dataclasses.replace(interpreter.interpreter_builder.options, sanitize_overflow=False)
    monkeypatch.setattr(interpreter.interpreter_builder, "options", options)


@pytest.fixture
def nan_filled_buffers():
    """torch then fills new tensors with NaN, which exposes whatever a kernel fails to write."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture(params=["numba", "torch", "triton", "mamba-ssm"])
def backend(request, monkeypatch, nan_filled_buffers):
    """Without a GPU, Triton runs in its interpreter and mamba-ssm's kernel is a stand-in."""
    name, gpu = request.param, torch.cuda.is_available()
    if name == "triton":
        pytest.importorskip("triton")
        # So that short sequences are cut into segments too.
        monkeypatch.setattr("mmseg_mamba.ops.scan.triton_scan._SHORT", 1)
    if name == "mamba-ssm" and gpu:
        pytest.importorskip("selective_scan_cuda")
    elif name == "mamba-ssm":
        if torch.__version__ < "2.4":
            pytest.skip("the stand-in needs torch 2.4")
        monkeypatch.setitem(sys.modules, "selective_scan_cuda", fake_selective_scan_cuda)
    if not gpu:
        monkeypatch.setitem(backends._PREFERRED, "cpu", ("numba", "triton", "mamba-ssm"))
    yield Backend(name, "cuda" if gpu and name != "numba" else "cpu")
    sys.modules.pop("mmseg_mamba.ops.scan.mamba_ssm_scan", None)
