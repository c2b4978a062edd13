"""What the scan's CUDA kernels share: where a program works, and how it reads and writes.

A program is one warp. It keeps the states of a block of channels in registers, and walks a segment
of one sequence token by token, so a single long sequence fills the card. Each token is fetched one
step before it is used, which hides the wait for memory.

Channels-first tokens would cost a cache line for each channel at each step. A program therefore
first copies its own segment of them into channels-last `staged` memory, and its results back out.
"""

import triton
import triton.language as tl

# Without these Triton compiles again whenever a size is 1 or gains or loses a factor of 16.
SIZES = ["batch", "length", "span", "parts", "B", "C", "by_direction", "by_sample", "by_token"]
SIZES += ["by_state", "x_sample", "x_channel", "delta_sample", "delta_channel"]
_TURNED_TOGETHER = tl.constexpr(16)
LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def program_place(batch, length, span, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    """This program's segment among all, its sequence, direction, first and end times, channels."""
    blocks = (CHANNELS + BLOCK - 1) // BLOCK
    segment, segments = tl.program_id(0) // blocks, tl.cdiv(length, span)
    sequence, first = (segment // segments).to(tl.int64), segment % segments * span
    channels = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    end = tl.minimum(first + span, length)
    return segment.to(tl.int64), sequence, sequence // batch, first, end, channels


@triton.jit
def carve_scratch(scratch, parts, CHANNELS: tl.constexpr, STATE: tl.constexpr):
    """For each of `parts` segments: its summary and duration; then, for the backward pass, its
    share of dA, dD and dbias; and last, the duration of every chunk."""
    row, tile = parts.to(tl.int64) * CHANNELS, parts.to(tl.int64) * (CHANNELS * STATE)
    dA = scratch + tile + row
    return scratch, scratch + tile, dA, dA + tile, dA + tile + row, dA + tile + 2 * row


@triton.jit
def staged_room(staged, index, parts, length, span, CHANNELS: tl.constexpr):
    """The `index`-th set of staged tokens."""
    return staged + (parts // tl.cdiv(length, span)).to(tl.int64) * length * (index * CHANNELS)


@triton.jit
def turn_tokens(
    tokens, by_sample, by_channel, room, batch, length, span,
    CHANNELS: tl.constexpr, BLOCK: tl.constexpr, INWARDS: tl.constexpr,
):  # fmt: skip
    """Copy this program's segment from channels-first `tokens` into their `room`, or back."""
    _, sequence, k, first, end, channels = program_place(batch, length, span, CHANNELS, BLOCK)
    tokens += sequence % batch * by_sample + (k * CHANNELS + channels[:, None]) * by_channel
    room += sequence * length * CHANNELS + channels[:, None]
    tl.debug_barrier()  # one thread reads what another wrote
    for start in range(first, end, _TURNED_TOGETHER):
        times = start + tl.arange(0, _TURNED_TOGETHER)[None, :]
        inside = (channels < CHANNELS)[:, None] & (times < end)
        outer, inner = tokens + times, room + times.to(tl.int64) * CHANNELS
        if INWARDS:
            tl.store(inner, tl.load(outer, inside).to(room.dtype.element_ty), inside)
        else:
            tl.store(outer, tl.load(inner, inside).to(tokens.dtype.element_ty), inside)
    tl.debug_barrier()


@triton.jit
def unstage(tokens, room, batch, length, span, parts, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    """Into contiguous channels-first `tokens`."""
    directions = parts // tl.cdiv(length, span) // batch
    by_sample = directions.to(tl.int64) * CHANNELS * length
    turn_tokens(tokens, by_sample, length, room, batch, length, span, CHANNELS, BLOCK, False)


@triton.jit
def load_weights(B, C, token, by_token, n, STATE: tl.constexpr):
    """A token's B and C, given the first token's."""
    return tl.load(B + token * by_token, n < STATE, 0), tl.load(C + token * by_token, n < STATE, 0)


@triton.jit
def token_at(order, direction, time, length):
    """Clamped, so that neither fetching ahead nor a wrong order can leave the tensors."""
    token = tl.maximum(tl.minimum(time, length - 1), 0)
    if order is not None:
        listed = tl.load(order + direction * length + token).to(tl.int32)
        token = tl.maximum(tl.minimum(listed, length - 1), 0)
    return token.to(tl.int64)


@triton.jit
def load_row(source, row, columns, WIDTH: tl.constexpr):
    return tl.load(source + columns + row * WIDTH, mask=columns < WIDTH, other=0)


@triton.jit
def store_row(target, row, columns, WIDTH: tl.constexpr, values):
    values = values.to(target.dtype.element_ty)
    tl.store(target + columns + row * WIDTH, values, mask=columns < WIDTH)


@triton.jit
def _cells(index, channels, n, CHANNELS: tl.constexpr, STATE: tl.constexpr):
    """Where a tile lies in `(..., channels, state)`, and which of its cells exist."""
    cells = (index * CHANNELS + channels[:, None]) * STATE + n[None, :]
    return cells, (channels < CHANNELS)[:, None] & (n < STATE)[None, :]


@triton.jit
def load_tile(source, index, channels, n, CHANNELS: tl.constexpr, STATE: tl.constexpr):
    cells, inside = _cells(index, channels, n, CHANNELS, STATE)
    return tl.load(source + cells, mask=inside, other=0.0)


@triton.jit
def store_tile(target, index, channels, n, CHANNELS: tl.constexpr, STATE: tl.constexpr, tile):
    cells, inside = _cells(index, channels, n, CHANNELS, STATE)
    tl.store(target + cells, tile, mask=inside)


@triton.jit
def step_size(raw, SOFTPLUS: tl.constexpr):
    """The step size and its derivative."""
    slope = tl.full(raw.shape, 1.0, tl.float32)
    if SOFTPLUS:
        small = tl.exp2(-tl.abs(raw) * LOG2_E)
        slope = tl.where(raw < 0, small, 1.0) / (1 + small)
        # log(1 + small) as 2 atanh(ratio), which keeps its digits when the step is tiny.
        ratio = small / (2 + small)
        square = ratio * ratio
        series = 0.66673626 + square * (0.39632267 + square * 0.34006037)
        raw = tl.where(raw < 0, 0.0, raw) + ratio * (2 + square * series)
    return raw, slope
