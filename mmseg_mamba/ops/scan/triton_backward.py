"""The scan's backward CUDA kernels.

The backward pass never needs a state and its gradient at once. Let `carried` be the decayed state
before a token, and `later` the gradient that reaches its state from later tokens. From one token to
the one before, the gradient of a log decay changes by `carried * C * dy - later * B * step * x`.
A sweep from first to last finds the first term, and a sweep back the second. The sum restarts from
a stored state at every chunk, so rounding can't build up.
"""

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

_DY_STRIDES = ["dy_sample", "dy_channel"]
_LN_2 = tl.constexpr(0.6931471805599453)


@triton.jit
def _halves(high, low, cell, channels):
    """Two gradients' unwritten cells lend 16 bits each, to pass a float32 between the sweeps."""
    bits: tl.constexpr = tl.pointer_type(tl.uint16)
    # Cast first: a cast tensor of pointers still counts as contiguous, whatever its new stride.
    return (
        high.to(bits) + (channels + cell) * (high.dtype.element_ty.primitive_bitwidth // 16),
        low.to(bits) + (channels + cell) * (low.dtype.element_ty.primitive_bitwidth // 16),
    )


@triton.jit
def _add_over_channels(target, row, n, STATE: tl.constexpr, tile):
    tl.atomic_add(target + row * STATE + n, tl.sum(tile, 0), mask=n < STATE, sem="relaxed")


@triton.jit
def _slot(sequence, length, CHANNELS: tl.constexpr, BLOCK: tl.constexpr, APART: tl.constexpr):
    """The first row of `dBC` to add dB to; dC's rows follow. `APART` gives each block of channels
    rows of its own."""
    blocks = (CHANNELS + BLOCK - 1) // BLOCK
    return (sequence * blocks + tl.program_id(0) % blocks if APART else sequence) * 2 * length


@triton.jit
def _rooms(staged, parts, length, span, CHANNELS: tl.constexpr):
    """Of x, delta, dy, dx and ddelta."""
    return (
        staged,
        staged_room(staged, 1, parts, length, span, CHANNELS),
        staged_room(staged, 2, parts, length, span, CHANNELS),
        staged_room(staged, 3, parts, length, span, CHANNELS),
        staged_room(staged, 4, parts, length, span, CHANNELS),
    )


@triton.jit(do_not_specialize=SIZES + _DY_STRIDES)
def sweep_forward_kernel(
    x, delta, A, B, C, D, bias, order, scratch, staged, states, dy, dx, ddelta, dBC,
    batch, length, span, parts, by_direction, by_sample, by_token, by_state,
    x_sample, x_channel, delta_sample, delta_channel, dy_sample, dy_channel,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr,
    CHUNK: tl.constexpr, SOFTPLUS: tl.constexpr, SHARED: tl.constexpr, SHARED_DY: tl.constexpr,
    APART: tl.constexpr, SEGMENTED: tl.constexpr,
):  # fmt: skip
    """The gradients that need the states, and what each segment sends to the state before it."""
    if staged is not None:
        own_x, own_delta, own_dy, dx, ddelta = _rooms(staged, parts, length, span, CHANNELS)
        turn_tokens(x, x_sample, x_channel, own_x, batch, length, span, CHANNELS, BLOCK, True)
        turn_tokens(dy, dy_sample, dy_channel, own_dy, batch, length, span, CHANNELS, BLOCK, True)
        turn_tokens(
            delta,
            delta_sample,
            delta_channel,
            own_delta,
            batch,
            length,
            span,
            CHANNELS,
            BLOCK,
            True,
        )
        x, delta, dy = own_x, own_delta, own_dy
    summaries, durations, dA, _dD, _dbias, chunk_durations = carve_scratch(
        scratch, parts, CHANNELS, STATE
    )
    segment, sequence, k, first, end, channels = program_place(batch, length, span, CHANNELS, BLOCK)
    n = tl.arange(0, WIDTH)
    rates = load_tile(A, k, channels, n, CHANNELS, STATE) * LOG2_E
    offset = load_row(bias, k, channels, CHANNELS)
    own, rows = sequence % batch * length, sequence * length
    x, dy = x + (own if SHARED else rows) * CHANNELS, dy + (own if SHARED_DY else rows) * CHANNELS
    weights = k * by_direction + sequence % batch * by_sample + n.to(tl.int64) * by_state
    delta, B, C = delta + rows * CHANNELS, B + weights, C + weights
    dC = dBC + (_slot(sequence, length, CHANNELS, BLOCK, APART) + length) * STATE
    dx, ddelta = dx + rows * CHANNELS, ddelta + rows * CHANNELS
    chunks = sequence * tl.cdiv(length, CHUNK)

    h = tl.zeros_like(rates)
    if first > 0:
        h = load_tile(states, chunks + first // CHUNK - 1, channels, n, CHANNELS, STATE)
    kept, sent, drate = tl.full(h.shape, 1.0, tl.float32), tl.zeros_like(h), tl.zeros_like(h)
    duration = tl.zeros([BLOCK], tl.float32)
    token, ahead = token_at(order, k, first, length), token_at(order, k, first + 1, length)
    next_x, next_delta = (
        load_row(x, token, channels, CHANNELS),
        load_row(delta, token, channels, CHANNELS),
    )
    next_dy = load_row(dy, token, channels, CHANNELS)
    next_B, next_C = load_weights(B, C, token, by_token, n, STATE)
    for start in range(first, end, CHUNK):
        elapsed = tl.zeros([BLOCK], tl.float32)
        for time in range(start, tl.minimum(start + CHUNK, end)):
            value, raw = next_x.to(tl.float32), next_delta.to(tl.float32)
            dout = next_dy.to(tl.float32)
            feed, read = next_B.to(tl.float32)[None, :], next_C.to(tl.float32)[None, :]
            next_x, next_dy = (
                load_row(x, ahead, channels, CHANNELS),
                load_row(dy, ahead, channels, CHANNELS),
            )
            next_delta = load_row(delta, ahead, channels, CHANNELS)
            next_B, next_C = load_weights(B, C, ahead, by_token, n, STATE)
            here, token, ahead = token, ahead, token_at(order, k, time + 2, length)

            step, _ = step_size(raw + offset, SOFTPLUS)
            elapsed += step
            decay = tl.exp2(step[:, None] * rates)
            carried = decay * h
            h = carried + (step * value)[:, None] * feed
            if SEGMENTED:
                kept *= decay
                sent += kept * dout[:, None] * read
            seen = carried * read
            drate += seen * (dout * elapsed)[:, None]
            _add_over_channels(dC, here, n, STATE, h * dout[:, None])
            bits = (tl.sum(seen * rates, 1) * dout).to(tl.uint32, bitcast=True)
            high, low = _halves(dx, ddelta, here * CHANNELS, channels)
            tl.store(high, (bits >> 16).to(tl.uint16), channels < CHANNELS)
            tl.store(low, bits.to(tl.uint16), channels < CHANNELS)
        store_row(chunk_durations, chunks + start // CHUNK, channels, CHANNELS, elapsed)
        duration += elapsed
    if SEGMENTED:
        store_tile(summaries, segment, channels, n, CHANNELS, STATE, sent)
        store_row(durations, segment, channels, CHANNELS, duration)
    store_tile(dA, segment, channels, n, CHANNELS, STATE, drate)


@triton.jit(do_not_specialize=SIZES + _DY_STRIDES)
def sweep_back_kernel(
    x, delta, A, B, C, D, bias, order, scratch, staged, states, dy, dx, ddelta, dBC,
    batch, length, span, parts, by_direction, by_sample, by_token, by_state,
    x_sample, x_channel, delta_sample, delta_channel, dy_sample, dy_channel,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr,
    CHUNK: tl.constexpr, SOFTPLUS: tl.constexpr, SHARED: tl.constexpr, SHARED_DY: tl.constexpr,
    APART: tl.constexpr,
):  # fmt: skip
    """The other gradients. dA, dD and dbias are written for each segment."""
    dx_out, ddelta_out = dx, ddelta
    if staged is not None:
        x, delta, dy, dx, ddelta = _rooms(staged, parts, length, span, CHANNELS)
    summaries, _, dA, dD, dbias, chunk_durations = carve_scratch(scratch, parts, CHANNELS, STATE)
    segment, sequence, k, first, end, channels = program_place(batch, length, span, CHANNELS, BLOCK)
    n = tl.arange(0, WIDTH)
    rates = load_tile(A, k, channels, n, CHANNELS, STATE) * LOG2_E
    offset, skip = load_row(bias, k, channels, CHANNELS), load_row(D, k, channels, CHANNELS)
    own, rows = sequence % batch * length, sequence * length
    x, dy = x + (own if SHARED else rows) * CHANNELS, dy + (own if SHARED_DY else rows) * CHANNELS
    weights = k * by_direction + sequence % batch * by_sample + n.to(tl.int64) * by_state
    delta, B, C = delta + rows * CHANNELS, B + weights, C + weights
    dB = dBC + _slot(sequence, length, CHANNELS, BLOCK, APART) * STATE
    own_dx, own_ddelta = dx + rows * CHANNELS, ddelta + rows * CHANNELS
    chunks, inside = sequence * tl.cdiv(length, CHUNK), channels < CHANNELS

    later = tl.zeros_like(rates)
    if end < length:
        later = load_tile(summaries, segment + 1, channels, n, CHANNELS, STATE)
    drate = load_tile(dA, segment, channels, n, CHANNELS, STATE)
    dskip, doffset = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    token, ahead = token_at(order, k, end - 1, length), token_at(order, k, end - 2, length)
    next_x, next_delta = (
        load_row(x, token, channels, CHANNELS),
        load_row(delta, token, channels, CHANNELS),
    )
    next_dy = load_row(dy, token, channels, CHANNELS)
    next_B, next_C = load_weights(B, C, token, by_token, n, STATE)
    high, low = _halves(own_dx, own_ddelta, token * CHANNELS, channels)
    next_high, next_low = tl.load(high, inside, 0), tl.load(low, inside, 0)
    for done in range(tl.cdiv(end - first, CHUNK)):
        chunk = (end - 1) // CHUNK - done
        stop = tl.minimum(chunk * CHUNK + CHUNK, end)
        elapsed = load_row(chunk_durations, chunks + chunk, channels, CHANNELS)
        dlog_decay = later * load_tile(states, chunks + chunk, channels, n, CHANNELS, STATE)
        drate += dlog_decay * elapsed[:, None]
        by_decay = tl.sum(dlog_decay * rates, 1)
        for back in range(stop - chunk * CHUNK):
            value, raw = next_x.to(tl.float32), next_delta.to(tl.float32)
            dout = next_dy.to(tl.float32)
            feed, read = next_B.to(tl.float32)[None, :], next_C.to(tl.float32)[None, :]
            bits = next_high.to(tl.uint32) << 16 | next_low.to(tl.uint32)
            next_x, next_dy = (
                load_row(x, ahead, channels, CHANNELS),
                load_row(dy, ahead, channels, CHANNELS),
            )
            next_delta = load_row(delta, ahead, channels, CHANNELS)
            next_B, next_C = load_weights(B, C, ahead, by_token, n, STATE)
            high, low = _halves(own_dx, own_ddelta, ahead * CHANNELS, channels)
            next_high, next_low = tl.load(high, inside, 0), tl.load(low, inside, 0)
            here, token, ahead = token, ahead, token_at(order, k, stop - back - 3, length)

            step, slope = step_size(raw + offset, SOFTPLUS)
            drive, fed, dh = step * value, later * feed, later + dout[:, None] * read
            drate -= fed * (drive * elapsed)[:, None]
            by_decay += bits.to(tl.float32, bitcast=True) - drive * tl.sum(fed * rates, 1)
            _add_over_channels(dB, here, n, STATE, dh * drive[:, None])
            ddrive = tl.sum(dh * feed, 1)
            draw = (by_decay * _LN_2 + ddrive * value) * slope
            store_row(own_ddelta, here, channels, CHANNELS, draw)
            store_row(own_dx, here, channels, CHANNELS, ddrive * step + dout * skip)
            later, elapsed = dh * tl.exp2(step[:, None] * rates), elapsed - step
            dskip, doffset = dskip + dout * value, doffset + draw
    store_tile(dA, segment, channels, n, CHANNELS, STATE, drate)
    store_row(dD, segment, channels, CHANNELS, dskip)
    store_row(dbias, segment, channels, CHANNELS, doffset)
    if staged is not None:
        unstage(dx_out, dx, batch, length, span, parts, CHANNELS, BLOCK)
        unstage(ddelta_out, ddelta, batch, length, span, parts, CHANNELS, BLOCK)


@triton.jit
def _total(shares, target, k, count, cells, SIZE: tl.constexpr, TOGETHER: tl.constexpr):
    """Add up direction `k`'s `count` rows of `shares`."""
    ranks = tl.arange(0, TOGETHER)[:, None]
    total = tl.zeros([TOGETHER, cells.shape[0]], tl.float32)
    for done in range(0, count, TOGETHER):
        inside = (done + ranks < count) & (cells < SIZE)[None, :]
        total += tl.load(shares + (k * count + done + ranks) * SIZE + cells[None, :], inside, 0.0)
    store_row(target, k, cells, SIZE, tl.sum(total, 0))


@triton.jit(do_not_specialize=["directions", "batch", "length", "parts"])
def totals_kernel(
    scratch, dBC, dA, dB, dC, dD, dbias, directions, batch, length, parts,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
    TOGETHER: tl.constexpr, SLOTS: tl.constexpr, CHANNELS_FIRST: tl.constexpr,
):  # fmt: skip
    """The first programs add up the segments' dA, dD and dbias; the others give dB and dC their
    inputs' type and layout."""
    blocks = (CHANNELS * STATE + BLOCK - 1) // BLOCK
    program = tl.program_id(0).to(tl.int64)
    if program < directions * blocks:
        _, _, of_A, of_D, of_bias, _ = carve_scratch(scratch, parts, CHANNELS, STATE)
        k, first, count = program // blocks, program % blocks * BLOCK, parts // directions
        cells = first + tl.arange(0, BLOCK)
        _total(of_A, dA, k, count, cells, CHANNELS * STATE, TOGETHER)
        if first < CHANNELS:
            _total(of_D, dD, k, count, cells, CHANNELS, TOGETHER)
            _total(of_bias, dbias, k, count, cells, CHANNELS, TOGETHER)
    else:
        tile, tiles = program - directions * blocks, tl.cdiv(length, BLOCK)
        sequence, n = tile // tiles, tl.arange(0, WIDTH)[None, :]
        tokens = tile % tiles * BLOCK + tl.arange(0, BLOCK)[:, None]
        inside = (tokens < length) & (n < STATE)
        of_B, of_C = tl.zeros([BLOCK, WIDTH], tl.float32), tl.zeros([BLOCK, WIDTH], tl.float32)
        for slot in range(SLOTS):
            rows = (sequence * SLOTS + slot) * 2 * length + tokens
            of_B += tl.load(dBC + rows * STATE + n, inside, 0.0)
            of_C += tl.load(dBC + (rows + length) * STATE + n, inside, 0.0)
        places = (sequence * length + tokens) * STATE + n
        if CHANNELS_FIRST:
            places = ((sequence % batch * directions + sequence // batch) * STATE + n) * length
            places += tokens
        tl.store(dB + places, of_B.to(dB.dtype.element_ty), inside)
        tl.store(dC + places, of_C.to(dC.dtype.element_ty), inside)
