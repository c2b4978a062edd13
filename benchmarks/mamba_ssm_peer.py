"""Scanning in several directions as it is done on mamba-ssm: gather, scan, gather back."""

from typing import Any

import torch
from causal_conv1d import causal_conv1d_fn
from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
from torch import Tensor

from mmseg_mamba.models.layers.mamba import MambaMixer
from mmseg_mamba.ops import scan_orders
from mmseg_mamba.ops.scan.contract import visit


def _gathered(tokens: Tensor, order: Tensor, by_rows: bool) -> Tensor:
    if by_rows:  # whole tokens move, and are then transposed
        moved = visit(tokens.permute(1, 0, 3, 2).contiguous(), order, len(order))
        return moved.permute(1, 0, 3, 2).contiguous()
    tokens = tokens.expand(-1, len(order), -1, -1)
    return tokens.gather(3, order[None, :, None].expand_as(tokens))


class Reordered(torch.autograd.Function):
    """`(batch, directions or 1, channels, length)`. Its gradient is a gather too, which is faster
    than the scatter that autograd would choose."""

    @staticmethod
    def forward(ctx: Any, tokens: Tensor, order: Tensor, inverse: Tensor, by_rows: bool) -> Tensor:
        ctx.inverse, ctx.by_rows, ctx.shape = inverse, by_rows, tokens.shape
        return _gathered(tokens, order, by_rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _gathered(grad, ctx.inverse, ctx.by_rows).sum_to_size(ctx.shape), None, None, None


def scan_in_order(x: Tensor, delta: Tensor, *weights: Tensor) -> Tensor:
    """Tokens are `(batch, directions, n, length)`; `weights` are A, B, C, D and the bias."""
    A, B, C, D, bias = weights
    y = selective_scan_fn(x.flatten(1, 2), delta.flatten(1, 2), A, B, C, D, None, bias, True)
    return y.view_as(x)


def mixer_forward(mixer: MambaMixer, tokens: Tensor) -> Tensor:
    """`MambaMixer.forward`. Only x is gathered: the rest is projected from it afterwards."""
    directions, size = len(mixer.orders), tokens.shape[1:3]
    order = scan_orders(mixer.orders, *size, tokens.device)
    inverse = torch.empty_like(order).scatter_(1, order, order.new_ones(order.shape).cumsum(1) - 1)
    x, gate = mixer.in_proj(tokens.flatten(1, 2)).chunk(2, -1)
    x = causal_conv1d_fn(x.mT, mixer.conv1d.weight[:, 0], mixer.conv1d.bias, activation="silu")
    x = Reordered.apply(x.contiguous()[:, None], order, inverse, False)
    projected = mixer.x_proj.weight.unflatten(0, (directions, -1)) @ x
    low_rank, B, C = projected.split(mixer.split_sizes, 2)
    delta = mixer.dt_proj.weight.unflatten(0, (directions, -1)) @ low_rank
    y = scan_in_order(x, delta, -mixer.A_log.exp(), B, C, mixer.D, mixer.dt_proj.bias)
    y = Reordered.apply(y, inverse, order, False).permute(1, 0, 3, 2)
    return mixer.gated(y, gate).unflatten(1, size)
