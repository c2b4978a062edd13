"""Turns tokens between channels-first and channels-last, through tiles. torch's copy has none."""

import triton
import triton.language as tl
from torch import Tensor

_SIDE = 64
_SIZES = ["batch", "height", "width", "s0", "s1", "s2", "t0", "t1", "t2"]


@triton.jit(do_not_specialize=_SIZES)
def transpose_kernel(
    source, target, batch, height, width, s0, s1, s2, t0, t1, t2, SIDE: tl.constexpr
):  # fmt: skip
    across, down = tl.cdiv(width, SIDE), tl.cdiv(height, SIDE)
    tile = tl.program_id(0)
    matrix = (tile // (across * down)).to(tl.int64)
    rows = (tile // across % down * SIDE + tl.arange(0, SIDE)[:, None]).to(tl.int64)
    columns = (tile % across * SIDE + tl.arange(0, SIDE)[None, :]).to(tl.int64)
    inside = (rows < height) & (columns < width)
    source += matrix // batch * s0 + matrix % batch * s1
    target += matrix // batch * t0 + matrix % batch * t1
    tl.store(target + columns * t2 + rows, tl.load(source + rows * s2 + columns, inside), inside)


def copy_tokens(source: Tensor, target: Tensor) -> Tensor:
    """`target.copy_(source)`, for four axes."""
    ahead, behind = (source.mT, target.mT) if source.stride(2) == 1 else (source, target)
    directions, batch, height, width = ahead.shape
    if ahead.stride(3) != 1 or behind.stride(2) != 1 or min(height, width) < _SIDE // 2:
        return target.copy_(source)
    tiles = directions * batch * -(-height // _SIDE) * -(-width // _SIDE)
    strides = *ahead.stride()[:3], *behind.mT.stride()[:3]
    transpose_kernel[(tiles,)](ahead, behind, batch, height, width, *strides, _SIDE)
    return target
