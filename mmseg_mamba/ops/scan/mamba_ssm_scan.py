"""The scan through mamba-ssm's compiled CUDA kernel.

That kernel reads `(batch, channels, length)` from first to last, so the tokens are copied into
visiting order and the directions become its groups.
"""

import math

import selective_scan_cuda
import torch
from torch import Tensor

from .contract import CHUNK, ScanInputs, visit

# The kernel keeps (decay, state) pairs once in 2048 tokens; its backward pass needs the states.
_THEIR_CHUNK = 2048


def _to_groups(inputs: ScanInputs, tokens: Tensor) -> Tensor:
    """`(directions, batch, length, n)` to `(batch, directions, n, length)` in visiting order."""
    visited = visit(tokens.to(_common_type(inputs)), inputs.order, len(inputs.A))
    return visited.permute(1, 0, 3, 2).contiguous()


def _from_groups(inputs: ScanInputs, grouped: Tensor) -> Tensor:
    directions, batch, length, _ = inputs.delta.shape
    places = None if inputs.order is None else inputs.order.argsort(1)
    visited = grouped.reshape(batch, directions, -1, length).permute(1, 0, 3, 2)
    return visit(visited, places, directions)


def _common_type(inputs: ScanInputs) -> torch.dtype:
    types = {tokens.dtype for tokens in (inputs.x, inputs.delta, inputs.B, inputs.C)}
    return inputs.x.dtype if types in ({torch.float16}, {torch.bfloat16}) else torch.float32


def _arguments(inputs: ScanInputs) -> tuple[Tensor | None, ...]:
    x, delta, B, C = (
        _to_groups(inputs, tokens) for tokens in (inputs.x, inputs.delta, inputs.B, inputs.C)
    )
    u, delta, A = x.flatten(1, 2), delta.flatten(1, 2), inputs.A.flatten(0, 1)
    D, bias = inputs.D.flatten().contiguous(), inputs.bias.flatten().contiguous()
    return u, delta, A, B, C, D, None, bias


def _shared_boundaries(inputs: ScanInputs) -> list[int]:
    """Those of our chunks that end where one of theirs does."""
    length = inputs.delta.shape[2]
    ends = [*range(_THEIR_CHUNK, length, _THEIR_CHUNK), length]
    return [math.ceil(end / CHUNK) - 1 for end in ends]


def forward(inputs: ScanInputs, softplus: bool, every_chunk: bool) -> tuple[Tensor, Tensor]:
    y, pairs = selective_scan_cuda.fwd(*_arguments(inputs), softplus)
    theirs = pairs[..., 1::2].unflatten(1, (len(inputs.A), -1)).permute(1, 0, 3, 4, 2)
    states = inputs.new_states(every_chunk).zero_()
    if every_chunk:
        states[:, :, _shared_boundaries(inputs)] = theirs
    states[:, :, -1] = theirs[:, :, -1]
    return _from_groups(inputs, y), states


def backward(
    inputs: ScanInputs, softplus: bool, states: Tensor, grad_y: Tensor
) -> tuple[Tensor, ...]:
    theirs = states[:, :, _shared_boundaries(inputs)].permute(1, 0, 4, 2, 3).flatten(1, 2)
    pairs = torch.stack([torch.ones_like(theirs), theirs], -1).flatten(-2).contiguous()
    dy = _to_groups(inputs, grad_y).flatten(1, 2)
    dx, ddelta, dA, dB, dC, dD, dbias = selective_scan_cuda.bwd(
        *_arguments(inputs), dy, pairs, None, None, softplus, False
    )
    dx, ddelta, dB, dC = (_from_groups(inputs, grouped) for grouped in (dx, ddelta, dB, dC))
    return dx, ddelta, dA.view_as(inputs.A), dB, dC, dD.view_as(inputs.D), dbias.view_as(inputs.D)
