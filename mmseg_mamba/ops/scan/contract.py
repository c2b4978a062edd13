"""What the operator gives a back end, and what it expects back."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

# The state is kept once in this many tokens; the backward pass recomputes the rest.
CHUNK = 64


class ScanInputs(NamedTuple):
    """Tensors on one device. The tokens have any strides; `A`, `D` and `bias` are float32."""

    x: Tensor  # (directions or 1, batch, length, channels)
    delta: Tensor  # (directions, batch, length, channels)
    A: Tensor  # (directions, channels, state)
    B: Tensor  # (directions, batch, length, state)
    C: Tensor  # (directions, batch, length, state)
    D: Tensor  # (directions, channels)
    bias: Tensor  # (directions, channels)
    order: Tensor | None  # (directions, length), int64; None is first to last
    # Tokens are best kept as mamba-ssm keeps them, (batch, directions, n, length). Needs no order.
    channels_first: bool = False

    @classmethod
    def viewing(cls, tensors: Sequence[Any], channels_first: bool) -> "ScanInputs":
        """From `selective_scan`'s tensors and order, or from `selective_scan_fn`'s and None."""
        if not channels_first:
            return cls(*tensors)
        x, delta, A, B, C, D, bias, order = tensors
        groups = B.shape[1] if B.ndim == 4 else 1  # each is a direction that runs first to last
        x, delta, B, C = (as_directions(tokens, groups) for tokens in (x, delta, B, C))
        A, D, bias = (each.unflatten(0, (groups, -1)) for each in (A, D, bias))
        return cls(x, delta, A, B, C, D, bias, order, True)

    def as_given(self, result: Tensor, given: Tensor) -> Tensor:
        """Undo `viewing`, for a result that is to have the shape of the `given` tensor."""
        laid_out = self.memory_view(result) if result.ndim == 4 else result
        return laid_out.contiguous().view(given.shape)

    def memory_view(self, tokens: Tensor) -> Tensor:
        """`tokens` with their axes in the order of memory; or, from that, back again."""
        return tokens.permute(1, 0, 3, 2) if self.channels_first else tokens

    def visiting_order(self) -> Tensor:
        if self.order is not None:
            return self.order.contiguous()
        directions, _, length, _ = self.delta.shape
        return torch.arange(length, device=self.x.device).repeat(directions, 1)

    def new_states(self, every_chunk: bool) -> Tensor:
        """Room for `(state, channels)` at the end of every chunk, or of the last alone."""
        directions, batch, length, channels = self.delta.shape
        chunks = (length + CHUNK - 1) // CHUNK if every_chunk else 1
        if self.A.is_cuda:  # there a channel's states lie together
            return self.A.new_empty((directions, batch, chunks, channels, self.A.shape[-1])).mT
        return self.A.new_empty((directions, batch, chunks, self.A.shape[-1], channels))


def as_directions(tokens: Tensor, groups: int) -> Tensor:
    """View `(batch, groups x n, length)` or `(batch, groups, n, length)` as `ScanInputs` has it."""
    return (tokens.unflatten(1, (groups, -1)) if tokens.ndim == 3 else tokens).permute(1, 0, 3, 2)


class Plan(Protocol):
    """Scans the tensors and order that `ScanInputs.viewing` takes, for one set of their sizes."""

    def forward(self, tensors: Sequence[Any], every_chunk: bool) -> tuple[Tensor, Tensor]:
        """Return the contiguous output, and `inputs.new_states(every_chunk).mT` filled."""

    def backward(self, tensors: Sequence[Any], states: Tensor, dy: Tensor) -> list[Tensor]:
        """Return each tensor's gradient: contiguous, and of its shape and type."""


class Backend(Protocol):
    """A module that scans, and has no `Plan` of its own. `ViewingPlan` makes one of it."""

    def forward(
        self, inputs: ScanInputs, softplus: bool, every_chunk: bool
    ) -> tuple[Tensor, Tensor]:
        """Return the output, shaped like `delta`, and `inputs.new_states(every_chunk)` filled."""

    def backward(
        self, inputs: ScanInputs, softplus: bool, states: Tensor, grad_y: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the gradients of all inputs but `order`; that of `x` for each direction.

        Like `x`, `grad_y` has one direction when all share it.
        """


def visit(tokens: Tensor, order: Tensor | None, directions: int) -> Tensor:
    """Copy `(directions or 1, batch, length, n)` into visiting order."""
    tokens = tokens.expand(directions, -1, -1, -1)
    if order is None:
        return tokens
    return tokens.gather(
        2, order[:, None, :, None].expand(-1, tokens.shape[1], -1, tokens.shape[3])
    )


class ViewingPlan:
    """Gives a `Backend` its views, and its results the tensors' types and layout."""

    def __init__(self, backend: Backend, channels_first: bool, softplus: bool) -> None:
        self.backend, self.channels_first, self.softplus = backend, channels_first, softplus

    def forward(self, tensors: Sequence[Any], every_chunk: bool) -> tuple[Tensor, Tensor]:
        inputs = ScanInputs.viewing(tensors, self.channels_first)
        if inputs.delta.numel():
            y, states = self.backend.forward(inputs, self.softplus, every_chunk)
        else:
            y, states = torch.empty_like(inputs.delta), inputs.new_states(every_chunk)
        # Detached, or autograd would take it for a view, and refuse changes to it in place.
        return inputs.as_given(y.to(inputs.x.dtype), tensors[1]).detach(), states.mT

    def backward(self, tensors: Sequence[Any], states: Tensor, dy: Tensor) -> list[Tensor]:
        inputs = ScanInputs.viewing(tensors, self.channels_first)
        if not inputs.delta.numel():
            return [each.new_zeros(each.shape) for each in tensors[:-1]]
        if self.channels_first:
            dy = as_directions(dy, len(inputs.A))
        if dy.stride(0) == 0:  # the directions were summed: don't copy their gradient for each
            dy = dy[:1]
        dx, *others = self.backend.backward(inputs, self.softplus, states.mT, dy)
        pairs = zip((dx.sum_to_size(inputs.x.shape), *others), tensors, strict=False)
        return [inputs.as_given(gradient.to(given.dtype), given) for gradient, given in pairs]
