"""The scan's forward CUDA kernel, and the one that carries a state from segment to segment."""

import triton
import triton.language as tl

from .triton_parts import (
    LOG2_E,
    SIZES,
    carve_scratch,
    load_row,
    load_tile,
    load_weights,
    program_place,
    staged_room,
    step_size,
    store_row,
    store_tile,
    token_at,
    turn_tokens,
    unstage,
)


@triton.jit(do_not_specialize=SIZES)
def forward_kernel(
    x, delta, A, B, C, D, bias, order, scratch, staged, states, y,
    batch, length, span, parts, by_direction, by_sample, by_token, by_state,
    x_sample, x_channel, delta_sample, delta_channel,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr,
    CHUNK: tl.constexpr, SOFTPLUS: tl.constexpr, SHARED: tl.constexpr, EVERY_CHUNK: tl.constexpr,
):  # fmt: skip
    """Without `y`: summarise each segment as if it began from zero. With it: finish the segment."""
    out = y
    if staged is not None:
        room = staged_room(staged, 1, parts, length, span, CHANNELS)
        if (span >= length) | (y is None):
            turn_tokens(x, x_sample, x_channel, staged, batch, length, span, CHANNELS, BLOCK, True)
            turn_tokens(
                delta, delta_sample, delta_channel, room, batch, length, span, CHANNELS, BLOCK, True
            )
        x, delta, out = staged, room, staged  # a token's x is read before its y is written
    summaries, durations, _dA, _dD, _dbias, _chunks = carve_scratch(scratch, parts, CHANNELS, STATE)
    segment, sequence, k, first, end, channels = program_place(batch, length, span, CHANNELS, BLOCK)
    n = tl.arange(0, WIDTH)
    rates = load_tile(A, k, channels, n, CHANNELS, STATE) * LOG2_E
    offset, skip = load_row(bias, k, channels, CHANNELS), load_row(D, k, channels, CHANNELS)
    own, rows = (sequence % batch if SHARED else sequence) * length, sequence * length
    x, delta = x + own * CHANNELS, delta + rows * CHANNELS
    weights = k * by_direction + sequence % batch * by_sample + n.to(tl.int64) * by_state
    B, C = B + weights, C + weights

    h = tl.zeros_like(rates)
    if y is not None:  # noqa: SIM102  (older Tritons can't join a constant and a tensor by `and`)
        if first > 0:
            h = load_tile(summaries, segment - 1, channels, n, CHANNELS, STATE)
    duration = tl.zeros([BLOCK], tl.float32)
    token, ahead = token_at(order, k, first, length), token_at(order, k, first + 1, length)
    next_x, next_delta = (
        load_row(x, token, channels, CHANNELS),
        load_row(delta, token, channels, CHANNELS),
    )
    next_B, next_C = load_weights(B, C, token, by_token, n, STATE)
    for start in range(first, end, CHUNK):
        for time in range(start, tl.minimum(start + CHUNK, end)):
            value, raw = next_x.to(tl.float32), next_delta.to(tl.float32)
            feed, read = next_B.to(tl.float32)[None, :], next_C.to(tl.float32)[None, :]
            next_x = load_row(x, ahead, channels, CHANNELS)
            next_delta = load_row(delta, ahead, channels, CHANNELS)
            next_B, next_C = load_weights(B, C, ahead, by_token, n, STATE)
            row, token, ahead = rows + token, ahead, token_at(order, k, time + 2, length)

            step, _ = step_size(raw + offset, SOFTPLUS)
            h = tl.exp2(step[:, None] * rates) * h + (step * value)[:, None] * feed
            duration += step
            if y is not None:
                store_row(out, row, channels, CHANNELS, tl.sum(h * read, 1) + skip * value)
        if EVERY_CHUNK:
            chunk = sequence * tl.cdiv(length, CHUNK) + start // CHUNK
            store_tile(states, chunk, channels, n, CHANNELS, STATE, h)
    if y is None:
        store_tile(summaries, segment, channels, n, CHANNELS, STATE, h)
        store_row(durations, segment, channels, CHANNELS, duration)
    else:
        if (end == length) & (not EVERY_CHUNK):
            store_tile(states, sequence, channels, n, CHANNELS, STATE, h)
        if staged is not None:
            unstage(y, out, batch, length, span, parts, CHANNELS, BLOCK)


@triton.jit
def _chain(decay_a, h_a, decay_b, h_b):
    return decay_a * decay_b, decay_b * h_a + h_b


@triton.jit(do_not_specialize=["batch", "segments", "parts"])
def carry_kernel(
    scratch, A, batch, segments, parts, CHANNELS: tl.constexpr, STATE: tl.constexpr,
    BLOCK: tl.constexpr, TOGETHER: tl.constexpr, BACKWARD: tl.constexpr,
):  # fmt: skip
    """Add to each segment's summary, in place, what is left of those before (or after) it."""
    summaries, durations, _, _, _, _ = carve_scratch(scratch, parts, CHANNELS, STATE)
    size: tl.constexpr = CHANNELS * STATE
    blocks = (size + BLOCK - 1) // BLOCK
    sequence = (tl.program_id(0) // blocks).to(tl.int64)
    cells = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    rates = load_row(A, sequence // batch, cells, size)[None, :] * LOG2_E
    h, ranks = tl.zeros([BLOCK], tl.float32), tl.arange(0, TOGETHER)[:, None]
    for done in range(0, segments, TOGETHER):
        segment = sequence * segments + (segments - 1 - done - ranks if BACKWARD else done + ranks)
        inside = (done + ranks < segments) & (cells < size)[None, :]
        summary = summaries + segment * size + cells[None, :]
        duration = tl.load(durations + segment * CHANNELS + cells[None, :] // STATE, inside, 0.0)
        pairs = tl.exp2(duration * rates), tl.load(summary, inside, 0.0)
        kept, added = tl.associative_scan(pairs, 0, _chain)
        totals = added + kept * h[None, :]
        tl.store(summary, totals, inside)
        h = tl.sum(tl.where(ranks == TOGETHER - 1, totals, 0.0), 0)
