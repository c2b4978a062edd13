"""The selective scan as a torch operator, with its one definition of the gradient."""

from typing import Any

import torch
from torch import Tensor

from ..dispatch import define_operator, differentiable, first_order_only, is_exporting
from ..orders.registry import check_permutations
from .backends import choose_backend, load_backend
from .contract import CHUNK, ScanInputs
from .onnx_scan import exported_scan

_INPUTS = (
    "Tensor x, Tensor delta, Tensor A, Tensor B, Tensor C, Tensor D, Tensor bias, Tensor? order, "
    "bool channels_first, bool softplus, str backend"
)
_FIELDS, _DIFFERENTIABLE = len(ScanInputs._fields), ScanInputs._fields.index("order")


def selective_scan(
    x: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    delta_bias: Tensor | None = None,
    order: Tensor | None = None,
    *,
    delta_softplus: bool = True,
    backend: str = "auto",
) -> tuple[Tensor, Tensor]:
    """Run Mamba's recurrence over channels-last tokens, in several directions at once.

    With `step = softplus(delta + delta_bias)`, and `t` following `order`:

        h[t] = exp(step[t] * A) * h[t - 1] + step[t] * x[t] * B[t]
        y[t] = h[t] . C[t] + D * x[t]

    Inputs and output stay at their tokens' own positions, whatever the order.

    Args:
        x: `(directions, batch, length, channels)`; one direction if all read the same tokens.
        delta: `(directions, batch, length, channels)`.
        A: `(directions, channels, state)`.
        B, C: `(directions, batch, length, state)`.
        D, delta_bias: `(directions, channels)`.
        order: int64 `(directions, length)`, each row a permutation. Default: first to last.
        backend: "auto", "numba", "triton", "mamba-ssm" or "torch".

    Returns:
        `y`, shaped like `delta` and typed like `x`, and the float32 state after the last token,
        `(directions, batch, channels, state)`, which carries no gradient.
    """
    return run_scan(x, delta, A, B, C, D, delta_bias, order, False, delta_softplus, backend)


def run_scan(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None,
    delta_bias: Tensor | None, order: Tensor | None, channels_first: bool, softplus: bool,
    backend: str,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`selective_scan`, with a choice of how the tokens lie in memory; see `ScanInputs`."""
    if delta.ndim != 4 or A.ndim != 3 or A.is_complex():
        raise ValueError(
            "delta must be (directions, batch, length, channels) and A real (directions, channels, "
            f"state), not {tuple(delta.shape)} and {A.dtype} {tuple(A.shape)}."
        )
    D, bias = (torch.zeros_like(A[..., 0]) if given is None else given for given in (D, delta_bias))
    tensors = (x, delta, A.float(), B, C, D.float(), bias.float())
    if is_exporting():
        return exported_scan(ScanInputs(*tensors, order), softplus)
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    y, states = _scan(*tensors, order, channels_first, softplus, backend, needs_gradient)
    return y, states.detach()[:, :, -1].transpose(-1, -2)


def _checked(*fields: Any) -> ScanInputs:
    """The kernels trust shapes and indices, so nothing reaches them unchecked."""
    inputs = ScanInputs(*fields)
    directions, batch, length, channels = inputs.delta.shape
    state = inputs.A.shape[-1]
    shapes = {
        "x": (1 if inputs.x.shape[:1] == (1,) else directions, batch, length, channels),
        "A": (directions, channels, state),
        "B": (directions, batch, length, state),
        "C": (directions, batch, length, state),
        "D": (directions, channels),
        "bias": (directions, channels),
        "order": (directions, length),
    }
    for name, shape in shapes.items():
        tensor = getattr(inputs, name)
        if tensor is not None and (tensor.shape != shape or tensor.device != inputs.delta.device):
            raise ValueError(
                f"{name} must be {shape} on {inputs.delta.device}, "
                f"not {tuple(tensor.shape)} on {tensor.device}."
            )
    if 0 in (directions, length, channels, state):
        raise ValueError("A scan needs at least one direction, token, channel and state.")
    if inputs.channels_first and inputs.order is not None:
        raise ValueError("Channels-first tokens are scanned first to last only.")
    return inputs


def _forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    inputs = _checked(*arguments[:_FIELDS])
    softplus, backend, every_chunk = arguments[_FIELDS:]
    if inputs.delta.numel() == 0:
        return _forward_shapes(*arguments)
    if inputs.order is not None:
        check_permutations(inputs.order)
    scan = load_backend(choose_backend(inputs.x.device, backend))
    y, states = scan.forward(inputs, softplus, every_chunk)
    return inputs.laid_out(y.to(inputs.x.dtype)), states


def _forward_shapes(*arguments: Any) -> tuple[Tensor, Tensor]:
    inputs = ScanInputs(*arguments[:_FIELDS])
    return inputs.new_tokens(inputs.delta, inputs.x.dtype), inputs.new_states(arguments[-1])


def _backward(*arguments: Any) -> list[Tensor]:
    inputs = _checked(*arguments[:_FIELDS])
    softplus, backend, states, grad_y = arguments[_FIELDS:]
    if inputs.delta.numel() == 0:
        return [gradient.zero_() for gradient in _backward_shapes(*arguments)]
    if states.shape[2] * CHUNK < inputs.delta.shape[2]:
        raise ValueError("The scan's gradient needs a forward pass with every_chunk set.")
    if grad_y.stride(0) == 0:  # the directions were summed: don't copy their gradient for each
        grad_y = grad_y[:1]
    scan = load_backend(choose_backend(inputs.x.device, backend))
    dx, *others = scan.backward(inputs, softplus, states, grad_y)
    gradients = zip((dx.sum_to_size(inputs.x.shape), *others), arguments, strict=False)
    cast = [gradient.to(tensor.dtype) for gradient, tensor in gradients]
    return [inputs.laid_out(each) if each.ndim == 4 else each.contiguous() for each in cast]


def _backward_shapes(*arguments: Any) -> list[Tensor]:
    inputs = ScanInputs(*arguments[:_FIELDS])
    return [
        inputs.new_tokens(each, each.dtype) if each.ndim == 4 else each.new_empty(each.shape)
        for each in arguments[:_DIFFERENTIABLE]
    ]


SCAN_OPERATOR = define_operator(
    f"selective_scan({_INPUTS}, bool every_chunk) -> (Tensor, Tensor)", _forward, _forward_shapes
)
_scan_backward = define_operator(
    f"selective_scan_backward({_INPUTS}, Tensor states, Tensor grad_y) -> Tensor[]",
    _backward,
    _backward_shapes,
)


class _ScanGradient(torch.autograd.Function):
    @staticmethod
    def forward(*arguments: Any) -> tuple[Tensor, Tensor]:
        return SCAN_OPERATOR(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        *tensors, ctx.channels_first, ctx.softplus, ctx.backend, _ = inputs
        ctx.save_for_backward(*tensors, output[1])
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor, _: Tensor | None) -> tuple[Tensor | None, ...]:
        *inputs, states = ctx.saved_tensors
        settings = ctx.channels_first, ctx.softplus, ctx.backend
        gradients = first_order_only(_scan_backward, *inputs, *settings, states, grad_y)
        return *gradients, None, None, None, None, None


_scan = differentiable(SCAN_OPERATOR, _ScanGradient)
