"""The causal convolution and its SiLU on CUDA. A program takes a run of tokens of some channels."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..triton_launch import ALIGNMENT, Launch

_RUN, _TOKENS, _BLOCK = 128, 16, 64


@triton.jit(do_not_specialize=["weight", "bias", "length"])
def conv_kernel(
    x, weight, bias, out, dy, shares, length, by_token, CHANNELS: tl.constexpr, WIDTH: tl.constexpr,
    TAPS: tl.constexpr, RUN: tl.constexpr, TOKENS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Writes to `out` the activated convolution; or, given `dy`, the gradient before the SiLU, with
    this run's `shares` of the weights' and the bias's; or, with no `bias`, the transposed one."""
    blocks, runs = (CHANNELS + BLOCK - 1) // BLOCK, tl.cdiv(length, RUN)
    run, channels = (
        tl.program_id(0) // blocks,
        tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK),
    )
    first, before = run % runs * RUN, (run // runs).to(tl.int64) * length
    exists, taps = (channels < CHANNELS)[None, :], tl.arange(0, TAPS)[:, None]
    channels = channels[None, :]
    share = tl.zeros([TAPS, BLOCK], tl.float32)
    for start in range(first, tl.minimum(first + RUN, length), TOKENS):
        times = start + tl.arange(0, TOKENS)[:, None]
        total = tl.zeros([TOKENS, BLOCK], tl.float32)
        for tap in tl.static_range(WIDTH):
            source = times + (WIDTH - 1 - tap) * (1 if bias is None else -1)
            values = _read(x, before, source, length, by_token, channels, exists)
            total += values * tl.load(weight + channels * WIDTH + tap, exists, 0.0)
        if bias is not None:
            total += tl.load(bias + channels, exists, 0.0)
            gate = tl.sigmoid(total)
            if dy is None:
                total *= gate
            else:
                slope = gate * (1 + total * (1 - gate))
                total = slope * _read(dy, before, times, length, CHANNELS, channels, exists)
                share += tl.where(taps == WIDTH, tl.sum(total, 0)[None, :], 0.0)
                for tap in tl.static_range(WIDTH):
                    source = times - (WIDTH - 1 - tap)
                    values = _read(x, before, source, length, by_token, channels, exists)
                    share += tl.where(taps == tap, tl.sum(total * values, 0)[None, :], 0.0)
        cells = (before + times) * CHANNELS + channels
        tl.store(out + cells, total.to(out.dtype.element_ty), exists & (times < length))
    if dy is not None:
        cells = (run.to(tl.int64) * CHANNELS + channels) * (WIDTH + 1) + taps
        tl.store(shares + cells, share, exists & (taps <= WIDTH))


@triton.jit
def _read(tokens, before, times, length, by_token, channels, exists):
    inside = exists & (times >= 0) & (times < length)
    return tl.load(tokens + (before + times) * by_token + channels, inside, 0.0).to(tl.float32)


@lru_cache(maxsize=256)
def _plan(
    device: int, types: tuple[Any, ...], shape: torch.Size, by_token: int, width: int
) -> Launch:
    batch, length, channels = shape
    settings = dict(
        length=length, by_token=by_token, CHANNELS=channels, WIDTH=width,
        TAPS=1 << width.bit_length(), RUN=_RUN, TOKENS=_TOKENS, BLOCK=_BLOCK,
    )  # fmt: skip
    programs = batch * triton.cdiv(length, _RUN) * triton.cdiv(channels, _BLOCK)
    return Launch(conv_kernel, programs, types, settings)


def _in_rows(tokens: Tensor, by_token: int) -> Tensor:
    """`tokens`, or a contiguous copy unless they lie in aligned rows that are `by_token` apart."""
    strides = tokens.shape[1] * by_token, by_token, 1
    if tokens.stride() == strides and tokens.data_ptr() % ALIGNMENT == 0:
        return tokens
    return tokens.new_empty(tokens.shape).copy_(tokens)


def _run(
    x: Tensor, weight: Tensor, bias: Tensor | None, dy: Tensor | None, shares: Tensor | None
) -> Tensor:
    x, out = _in_rows(x, x.stride(1)), x.new_empty(*x.shape)
    tensors = x, weight.contiguous(), None if bias is None else bias.contiguous(), out, dy, shares
    types = tuple([None if each is None else each.dtype for each in tensors])
    with torch.cuda.device(x.get_device()):
        _plan(x.get_device(), types, x.shape, x.stride(1), weight.shape[2])(*tensors)
    return out


def _gradients(
    x: Tensor, weight: Tensor, bias: Tensor, dy: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    (batch, length, channels), width = x.shape, weight.shape[2]
    runs = batch * -(-length // _RUN)
    shares = x.new_empty(runs, channels, 1, width + 1, dtype=torch.float32)
    before_silu = _run(x, weight, bias, _in_rows(dy, channels), shares)
    dweight, dbias = shares.sum(0).split([width, 1], 2)
    return _run(before_silu, weight, None, None, None), dweight, dbias.flatten()


def check_against(reference: Callable[..., Tensor], device: torch.device) -> None:
    """Raise unless the kernel matches. Without autograd, since the caller may be checkpointed."""
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (
        torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu").to(device)
        for shape in ((2, _RUN + 3, 16), (16, 1, 4), (16,))
    )
    with torch.no_grad():
        out = _run(x, weight, bias, None, None)
        torch.testing.assert_close(out, reference(x, weight, bias), rtol=1e-3, atol=1e-3)
        # Scaling x or the weights does the same to the output, so these two sums are equal.
        dx, dweight, _ = _gradients(x, weight, bias, out)
        torch.testing.assert_close((dx * x).sum(), (dweight * weight).sum(), rtol=1e-3, atol=0)


class CausalConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if not weight.shape[:2] == (*bias.shape, 1) == (*x.shape[2:], 1):
            raise ValueError(f"A weight of {tuple(weight.shape)} does not fit {tuple(x.shape)}.")
        if not weight.device == bias.device == x.device:
            raise ValueError(f"The tokens are on {x.device}, and the weight on {weight.device}.")
        ctx.save_for_backward(x, weight, bias)
        return _run(x, weight, bias, None, None)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight, bias = ctx.saved_tensors
        return _gradients(x, weight, bias, dy)
