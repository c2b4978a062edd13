"""Registers our operators with `torch.library`, so that `torch.compile` sees each as one node."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

_LIBRARY = torch.library.Library("mmseg_mamba", "DEF")
_PLAIN_TYPES = torch.Tensor, torch.nn.Parameter

# Before torch 2.4 an operator can't carry a shape function or a gradient, and runs eagerly only.
TRACEABLE = hasattr(torch.library, "register_fake")


def is_exporting() -> bool:
    """Whether `torch.onnx.export` is tracing, and so needs standard operators."""
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def is_traced() -> bool:
    """Whether `torch.compile` or `torch.jit.trace` is recording the calls."""
    is_compiling = getattr(torch.compiler, "is_compiling", bool)  # from torch 2.3
    return is_compiling() or torch.jit.is_tracing()


def is_recorded() -> bool:
    """Whether anything traces, counts or transforms the calls, and so must see an operator."""
    return bool(
        is_traced()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def is_eager(tensor: torch.Tensor) -> bool:
    """Whether a kernel may simply read `tensor`'s memory."""
    return not is_recorded() and type(tensor) in _PLAIN_TYPES and not tensor.is_meta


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
    """Return `operator` with the backward pass that `gradient` defines, and no forward mode."""
    if not TRACEABLE:
        return gradient.apply
    torch.library.register_autograd(
        operator, gradient.backward, setup_context=gradient.setup_context, lib=_LIBRARY
    )

    def call(*arguments: Any) -> Any:
        # torch would drop the tangents, and so give a derivative of zero.
        if not is_traced() and forward_ad._current_level >= 0:
            tensors = (each for each in arguments if isinstance(each, torch.Tensor))
            if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
                raise NotImplementedError(f"{operator.name()} has no forward-mode derivative.")
        return operator(*arguments)

    return call


class _NoSecondDerivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: torch.Tensor, *sources: Any) -> torch.Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> None:
        raise NotImplementedError("The scan and the deformable sampling have no second derivative.")


def first_order_only(backward: Callable[..., Any], *arguments: Any) -> list[torch.Tensor]:
    """Call a backward operator. Its results raise if they are differentiated in their turn."""
    if not torch.is_grad_enabled() or is_traced():
        return backward(*arguments)
    with torch.no_grad():
        gradients = backward(*arguments)
    return [_NoSecondDerivative.apply(gradient, *arguments) for gradient in gradients]
