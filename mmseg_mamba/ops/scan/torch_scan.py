"""The scan in plain PyTorch, for devices that have no kernel.

It works through the sequence in slabs of bounded size. All chunks of a slab advance together, so
the number of torch calls is far below the length.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .contract import CHUNK, ScanInputs, visit

_SLAB_ELEMENTS = 2**24


class _Slab(NamedTuple):
    """A run of tokens in visiting order, as `(directions, batch, tokens, ...)` float32."""

    order: Tensor
    x: Tensor
    raw: Tensor
    step: Tensor
    B: Tensor
    C: Tensor
    decay: Tensor  # (..., state, channels)
    h: Tensor  # (..., state, channels)


def _recur(decay: Tensor, h: Tensor, start: Tensor) -> Tensor:
    """Overwrite `h[t]` with `decay[t] * h[t - 1] + h[t]` along axis 2, where `h[-1]` is `start`."""
    width = min(CHUNK, h.shape[2])
    h[:, :, 0].addcmul_(decay[:, :, 0], start)
    if h.shape[2] > width:
        decay = decay.clone()
    chunks_h, chunks_decay = (tensor.unflatten(2, (-1, width)) for tensor in (h, decay))
    for t in range(1, width):
        chunks_h[:, :, :, t].addcmul_(chunks_decay[:, :, :, t], chunks_h[:, :, :, t - 1])
        chunks_decay[:, :, 1:, t].mul_(chunks_decay[:, :, 1:, t - 1])
    for chunk in range(1, chunks_h.shape[2]):
        chunks_h[:, :, chunk].addcmul_(chunks_decay[:, :, chunk], chunks_h[:, :, chunk - 1, -1:])
    return h


def _slab_bounds(inputs: ScanInputs) -> list[tuple[int, int]]:
    """Runs of whole chunks, then the last, short chunk on its own."""
    _, batch, length, _ = inputs.delta.shape
    stride = max(1, _SLAB_ELEMENTS // (batch * inputs.A.numel() * CHUNK)) * CHUNK
    whole = length // CHUNK * CHUNK
    edges = sorted({*range(0, whole, stride), whole, length})
    return list(pairwise(edges))


def _run_slab(inputs: ScanInputs, softplus: bool, order: Tensor, start: Tensor) -> _Slab:
    x, delta, B, C = (
        visit(tokens, order, len(order)).float()
        for tokens in (inputs.x, inputs.delta, inputs.B, inputs.C)
    )
    raw = delta + inputs.bias[:, None, None]
    step = F.softplus(raw) if softplus else raw
    decay = (step[..., None, :] * inputs.A.mT.contiguous()[:, None, None]).exp_()
    h = _recur(decay, (step * x)[..., None, :] * B[..., None], start)
    return _Slab(order, x, raw, step, B, C, decay, h)


def _place(target: Tensor, order: Tensor, visited: Tensor) -> None:
    target.scatter_(2, order[:, None, :, None].expand_as(visited), visited.to(target.dtype))


def forward(inputs: ScanInputs, softplus: bool, every_chunk: bool) -> tuple[Tensor, Tensor]:
    y, states = inputs.x.new_empty(inputs.delta.shape), inputs.new_states(every_chunk)
    order = inputs.visiting_order()
    state = torch.zeros_like(states[:, :, 0])
    for first, stop in _slab_bounds(inputs):
        slab = _run_slab(inputs, softplus, order[:, first:stop], state)
        read = (slab.h * slab.C[..., None]).sum(-2)
        _place(y, slab.order, read + inputs.D[:, None, None] * slab.x)
        if every_chunk:
            states[:, :, first // CHUNK : stop // CHUNK] = slab.h[:, :, CHUNK - 1 :: CHUNK]
        state = slab.h[:, :, -1].clone()
    states[:, :, -1] = state
    return y, states


def backward(
    inputs: ScanInputs, softplus: bool, states: Tensor, grad_y: Tensor
) -> tuple[Tensor, ...]:
    dx = states.new_empty(inputs.delta.shape)
    ddelta, dB, dC = map(torch.empty_like, (inputs.delta, inputs.B, inputs.C))
    dA, dD, dbias = map(torch.zeros_like, (inputs.A, inputs.D, inputs.bias))
    order = inputs.visiting_order()
    from_later = zero = torch.zeros_like(states[:, :, 0])
    for first, stop in reversed(_slab_bounds(inputs)):
        start = states[:, :, first // CHUNK - 1] if first else zero
        slab = _run_slab(inputs, softplus, order[:, first:stop], start)
        dy = visit(grad_y, slab.order, len(order)).float()

        # The same recurrence, last token first; each token takes the decay of the one after it.
        next_decay = torch.cat([torch.ones_like(zero)[:, :, None], slab.decay[:, :, 1:].flip(2)], 2)
        dh = dy.flip(2)[..., None, :] * slab.C.flip(2)[..., None]
        dh = _recur(next_decay, dh, from_later).flip(2)
        from_later = dh[:, :, 0] * slab.decay[:, :, 0]

        dexponent = torch.cat([start[:, :, None], slab.h[:, :, :-1]], 2).mul_(slab.decay).mul_(dh)
        ddrive = (dh * slab.B[..., None]).sum(-2)
        draw = (dexponent * inputs.A.mT[:, None, None]).sum(-2) + ddrive * slab.x
        if softplus:
            draw *= slab.raw.sigmoid()
        _place(dx, slab.order, ddrive * slab.step + dy * inputs.D[:, None, None])
        _place(ddelta, slab.order, draw)
        _place(dB, slab.order, (dh * (slab.step * slab.x)[..., None, :]).sum(-1))
        _place(dC, slab.order, (slab.h * dy[..., None, :]).sum(-1))
        dA += (dexponent * slab.step[..., None, :]).sum((1, 2)).mT
        dD += (dy * slab.x).sum((1, 2))
        dbias += draw.sum((1, 2))
    return dx, ddelta, dA, dB, dC, dD, dbias
