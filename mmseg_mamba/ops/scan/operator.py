"""The selective scan as a torch operator, with its one definition of the gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..dispatch import define_operator, differentiable, first_order_only, is_eager, is_exporting
from ..orders.registry import check_permutations
from .backends import choose_backend, load_backend, plan_with
from .contract import CHUNK, Plan, ScanInputs
from .onnx_scan import exported_scan

_INPUTS = (
    "Tensor x, Tensor delta, Tensor A, Tensor B, Tensor C, Tensor D, Tensor bias, Tensor? order, "
    "bool channels_first, bool softplus, str backend"
)
_MOST_PLANS = 1024
_PLANS: dict[tuple[Any, ...], Plan] = {}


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
    if delta.ndim != 4 or A.ndim != 3 or A.is_complex():
        raise ValueError(
            "delta must be (directions, batch, length, channels) and A real (directions, channels, "
            f"state), not {tuple(delta.shape)} and {A.dtype} {tuple(A.shape)}."
        )
    y, states = run_scan(x, delta, A, B, C, D, delta_bias, order, False, delta_softplus, backend)
    return y, states.select(2, -1)


def run_scan(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None,
    delta_bias: Tensor | None, order: Tensor | None, channels_first: bool, softplus: bool,
    backend: str,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The output, and states on the third axis; see `ScanInputs.viewing` for the two layouts."""
    D = torch.zeros_like(A[..., 0]) if D is None else D
    bias = torch.zeros_like(D) if delta_bias is None else delta_bias
    differentiated = x, delta, A.float(), B, C, D.float(), bias.float()
    tensors = *differentiated, order
    if is_exporting():
        inputs = ScanInputs.viewing(tensors, channels_first)
        y, last_state = exported_scan(inputs, softplus)
        return inputs.memory_view(y).flatten(1, 2) if channels_first else y, last_state[:, :, None]
    needs_gradient = torch.is_grad_enabled() and any([t.requires_grad for t in differentiated])
    scan = _scan if not is_eager(delta) else _EagerScan.apply if needs_gradient else _forward
    return scan(*tensors, channels_first, softplus, backend, needs_gradient)


def _plan(tensors: Sequence[Any], channels_first: bool, softplus: bool, backend: str) -> Plan:
    """The kernels trust shapes and indices, so nothing reaches them unchecked."""
    name = choose_backend(tensors[0].device, backend)
    layouts = [
        (each.shape, each.stride(), each.dtype, each.device, each.data_ptr() % 16)
        for each in tensors
        if each is not None
    ]
    key = name, channels_first, softplus, *layouts
    plan = _PLANS.get(key)
    if plan is None:
        _check_shapes(ScanInputs.viewing(tensors, channels_first))
        if len(_PLANS) >= _MOST_PLANS:
            _PLANS.clear()
        plan = _PLANS[key] = plan_with(load_backend(name), tensors, channels_first, softplus)
    if tensors[-1] is not None:
        check_permutations(tensors[-1])
    return plan


def _check_shapes(inputs: ScanInputs) -> None:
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


def _forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    *tensors, channels_first, softplus, backend, every_chunk = arguments
    return _plan(tensors, channels_first, softplus, backend).forward(tensors, every_chunk)


def _forward_shapes(*arguments: Any) -> tuple[Tensor, Tensor]:
    *tensors, channels_first, _, _, every_chunk = arguments
    states = ScanInputs.viewing(tensors, channels_first).new_states(every_chunk)
    return tensors[0].new_empty(tensors[1].shape), states.mT


def _backward(*arguments: Any) -> list[Tensor]:
    *tensors, channels_first, softplus, backend, states, dy = arguments
    if states.shape[2] * CHUNK < tensors[1].shape[2]:
        raise ValueError("The scan's gradient needs a forward pass with every_chunk set.")
    # Planned afresh: hooks on saved tensors may give them back with other strides.
    return _plan(tensors, channels_first, softplus, backend).backward(tensors, states, dy)


SCAN_OPERATOR = define_operator(
    f"selective_scan({_INPUTS}, bool every_chunk) -> (Tensor, Tensor)", _forward, _forward_shapes
)
_scan_backward = define_operator(
    f"selective_scan_backward({_INPUTS}, Tensor states, Tensor grad_y) -> Tensor[]",
    _backward,
    lambda *arguments: [each.new_empty(each.shape) for each in arguments[:7]],
)


class _ScanGradient(torch.autograd.Function):
    @staticmethod
    def forward(*arguments: Any) -> tuple[Tensor, Tensor]:
        return SCAN_OPERATOR(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        ctx.settings = inputs[8:11]
        ctx.save_for_backward(*inputs[:8], output[1])
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, dy: Tensor, _: Tensor | None) -> tuple[Tensor | None, ...]:
        *tensors, states = ctx.saved_tensors
        backward = _backward if is_eager(dy) else _scan_backward
        gradients = first_order_only(backward, *tensors, *ctx.settings, states, dy)
        return *gradients, None, None, None, None, None


class _EagerScan(torch.autograd.Function):
    """The same without the dispatcher, which takes longer than a small scan does."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        output = _forward(*arguments)
        _ScanGradient.setup_context(ctx, arguments, output)
        return output

    backward = staticmethod(_ScanGradient.backward)


_scan = differentiable(SCAN_OPERATOR, _ScanGradient)
