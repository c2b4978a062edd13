"""What the operator gives a back end, and what it expects back."""

from typing import NamedTuple, Protocol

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

    def memory_view(self, tokens: Tensor) -> Tensor:
        """`tokens` with their axes in the order of memory; or, from that, back again."""
        return tokens.permute(1, 0, 3, 2) if self.channels_first else tokens

    def laid_out(self, tokens: Tensor) -> Tensor:
        return self.memory_view(self.memory_view(tokens).contiguous())

    def new_tokens(self, like: Tensor, dtype: torch.dtype) -> Tensor:
        return self.memory_view(like.new_empty(self.memory_view(like).shape, dtype=dtype))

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


class Backend(Protocol):
    """A module that scans. The operator gives its results the inputs' types and layout."""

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
