"""Registers our operators with `torch.library`, so that `torch.compile` sees each as one node."""

import sys
from collections.abc import Callable
from typing import Any

import torch

_LIBRARY = torch.library.Library("mmseg_mamba", "DEF")

# Before torch 2.4 an operator can't carry a shape function or a gradient, and runs eagerly only.
TRACEABLE = hasattr(torch.library, "register_fake")


def is_exporting() -> bool:
    """Whether `torch.onnx.export` is tracing, and so needs standard operators."""
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def is_traced() -> bool:
    """Whether `torch.compile` or `torch.jit.trace` is recording the calls."""
    is_compiling = getattr(torch.compiler, "is_compiling", bool)  # from torch 2.3
    return is_compiling() or torch.jit.is_tracing()


def constant_when_compiled(function: Callable[..., str]) -> Callable[..., str]:
    """Mark `function` as `assume_constant_result` does, without the slow import of the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def define_operator(
    schema: str, run: Callable[..., Any], shapes: Callable[..., Any], keeps_tensors: bool = False
) -> Any:
    """Define `torch.ops.mmseg_mamba.<name>` for all devices. `shapes` returns empty outputs.

    One that `keeps_tensors` in a cache must stay out of the compiler's CUDA graphs.
    """
    tag = getattr(torch.Tag, "cudagraph_unsafe", None) if keeps_tensors else None  # from torch 2.8
    name = _LIBRARY.define(schema, tags=(tag,)) if tag else _LIBRARY.define(schema)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    if TRACEABLE:
        torch.library.register_fake(f"mmseg_mamba::{name}", shapes, lib=_LIBRARY)
    return getattr(torch.ops.mmseg_mamba, name).default


def differentiable(operator: Any, gradient: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Return `operator` with the backward pass that `gradient` defines."""
    if not TRACEABLE:
        return gradient.apply
    torch.library.register_autograd(
        operator, gradient.backward, setup_context=gradient.setup_context, lib=_LIBRARY
    )
    return operator
