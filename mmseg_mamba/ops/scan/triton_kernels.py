"""The scan's CUDA kernels.

A program is one warp. It keeps the states of a block of channels in registers, and walks a segment
of one sequence token by token, so a single long sequence fills the card. Each token is fetched one
step before it is used, which hides the wait for memory.

The backward pass never needs a state and its gradient at once. Let `carried` be the decayed state
before a token, and `later` the gradient that reaches its state from later tokens. From one token to
the one before, the gradient of a log decay changes by `carried * C * dy - later * B * step * x`.
A sweep from first to last finds the first term, and a sweep back the second. The sum restarts from
a stored state at every chunk, so rounding can't build up.

Channels-first tokens would cost a cache line for each channel at each step. A program therefore
first copies its own segment of them into channels-last `staged` memory, and its results back out.
"""

import triton
import triton.language as tl

# Without these Triton compiles again whenever a size is 1 or gains or loses a factor of 16.
_SIZES = ["batch", "length", "span", "parts", "B", "C", "by_direction", "by_sample", "by_token"]
_SIZES += ["by_state", "x_sample", "x_channel", "delta_sample", "delta_channel"]
_DY_STRIDES = ["dy_sample", "dy_channel"]
_TURNED_TOGETHER = tl.constexpr(16)
_LOG2_E, _LN_2 = tl.constexpr(1.4426950408889634), tl.constexpr(0.6931471805599453)


@triton.jit
def _place(batch, length, span, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    """This program's segment among all, its sequence, direction, first and end times, channels."""
    blocks = (CHANNELS + BLOCK - 1) // BLOCK
    segment, segments = tl.program_id(0) // blocks, tl.cdiv(length, span)
    sequence, first = (segment // segments).to(tl.int64), segment % segments * span
    channels = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    end = tl.minimum(first + span, length)
    return segment.to(tl.int64), sequence, sequence // batch, first, end, channels


@triton.jit
def _carve(scratch, parts, CHANNELS: tl.constexpr, STATE: tl.constexpr):
    """For each of `parts` segments: its summary and duration; then, for the backward pass, its
    share of dA, dD and dbias; and last, the duration of every chunk."""
    row, tile = parts.to(tl.int64) * CHANNELS, parts.to(tl.int64) * (CHANNELS * STATE)
    dA = scratch + tile + row
    return scratch, scratch + tile, dA, dA + tile, dA + tile + row, dA + tile + 2 * row


@triton.jit
def _room(staged, index, parts, length, span, CHANNELS: tl.constexpr):
    """The `index`-th set of staged tokens."""
    return staged + (parts // tl.cdiv(length, span)).to(tl.int64) * length * (index * CHANNELS)


@triton.jit
def _turn(
    tokens, by_sample, by_channel, room, batch, length, span,
    CHANNELS: tl.constexpr, BLOCK: tl.constexpr, INWARDS: tl.constexpr,
):  # fmt: skip
    """Copy this program's segment from channels-first `tokens` into their `room`, or back."""
    _, sequence, k, first, end, channels = _place(batch, length, span, CHANNELS, BLOCK)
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
def _unstage(tokens, room, batch, length, span, parts, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    """Into contiguous channels-first `tokens`."""
    directions = parts // tl.cdiv(length, span) // batch
    by_sample = directions.to(tl.int64) * CHANNELS * length
    _turn(tokens, by_sample, length, room, batch, length, span, CHANNELS, BLOCK, False)


@triton.jit
def _weights(B, C, token, by_token, n, STATE: tl.constexpr):
    """A token's B and C, given the first token's."""
    return tl.load(B + token * by_token, n < STATE, 0), tl.load(C + token * by_token, n < STATE, 0)


@triton.jit
def _token(order, direction, time, length):
    """Clamped, so that neither fetching ahead nor a wrong order can leave the tensors."""
    token = tl.maximum(tl.minimum(time, length - 1), 0)
    if order is not None:
        listed = tl.load(order + direction * length + token).to(tl.int32)
        token = tl.maximum(tl.minimum(listed, length - 1), 0)
    return token.to(tl.int64)


@triton.jit
def _row(source, row, columns, WIDTH: tl.constexpr):
    return tl.load(source + columns + row * WIDTH, mask=columns < WIDTH, other=0)


@triton.jit
def _write_row(target, row, columns, WIDTH: tl.constexpr, values):
    values = values.to(target.dtype.element_ty)
    tl.store(target + columns + row * WIDTH, values, mask=columns < WIDTH)


@triton.jit
def _cells(index, channels, n, CHANNELS: tl.constexpr, STATE: tl.constexpr):
    """Where a tile lies in `(..., channels, state)`, and which of its cells exist."""
    cells = (index * CHANNELS + channels[:, None]) * STATE + n[None, :]
    return cells, (channels < CHANNELS)[:, None] & (n < STATE)[None, :]


@triton.jit
def _tile(source, index, channels, n, CHANNELS: tl.constexpr, STATE: tl.constexpr):
    cells, inside = _cells(index, channels, n, CHANNELS, STATE)
    return tl.load(source + cells, mask=inside, other=0.0)


@triton.jit
def _write_tile(target, index, channels, n, CHANNELS: tl.constexpr, STATE: tl.constexpr, tile):
    cells, inside = _cells(index, channels, n, CHANNELS, STATE)
    tl.store(target + cells, tile, mask=inside)


@triton.jit
def _step(raw, SOFTPLUS: tl.constexpr):
    """The step size and its derivative."""
    slope = tl.full(raw.shape, 1.0, tl.float32)
    if SOFTPLUS:
        small = tl.exp2(-tl.abs(raw) * _LOG2_E)
        slope = tl.where(raw < 0, small, 1.0) / (1 + small)
        # log(1 + small) as 2 atanh(ratio), which keeps its digits when the step is tiny.
        ratio = small / (2 + small)
        square = ratio * ratio
        series = 0.66673626 + square * (0.39632267 + square * 0.34006037)
        raw = tl.where(raw < 0, 0.0, raw) + ratio * (2 + square * series)
    return raw, slope


@triton.jit
def _halves(high, low, cell, channels):
    """Two gradients' unwritten cells lend 16 bits each, to pass a float32 between the sweeps."""
    bits: tl.constexpr = tl.pointer_type(tl.uint16)
    # Cast first: a cast tensor of pointers still counts as contiguous, whatever its new stride.
    return (
        high.to(bits) + (channels + cell) * (high.dtype.element_ty.primitive_bitwidth // 16),
        low.to(bits) + (channels + cell) * (low.dtype.element_ty.primitive_bitwidth // 16),
    )


@triton.jit(do_not_specialize=_SIZES)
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
        room = _room(staged, 1, parts, length, span, CHANNELS)
        if (span >= length) | (y is None):
            _turn(x, x_sample, x_channel, staged, batch, length, span, CHANNELS, BLOCK, True)
            _turn(
                delta, delta_sample, delta_channel, room, batch, length, span, CHANNELS, BLOCK, True
            )
        x, delta, out = staged, room, staged  # a token's x is read before its y is written
    summaries, durations, _dA, _dD, _dbias, _chunks = _carve(scratch, parts, CHANNELS, STATE)
    segment, sequence, k, first, end, channels = _place(batch, length, span, CHANNELS, BLOCK)
    n = tl.arange(0, WIDTH)
    rates = _tile(A, k, channels, n, CHANNELS, STATE) * _LOG2_E
    offset, skip = _row(bias, k, channels, CHANNELS), _row(D, k, channels, CHANNELS)
    own, rows = (sequence % batch if SHARED else sequence) * length, sequence * length
    x, delta = x + own * CHANNELS, delta + rows * CHANNELS
    weights = k * by_direction + sequence % batch * by_sample + n.to(tl.int64) * by_state
    B, C = B + weights, C + weights

    h = tl.zeros_like(rates)
    if y is not None:  # noqa: SIM102  (older Tritons can't join a constant and a tensor by `and`)
        if first > 0:
            h = _tile(summaries, segment - 1, channels, n, CHANNELS, STATE)
    duration = tl.zeros([BLOCK], tl.float32)
    token, ahead = _token(order, k, first, length), _token(order, k, first + 1, length)
    next_x, next_delta = _row(x, token, channels, CHANNELS), _row(delta, token, channels, CHANNELS)
    next_B, next_C = _weights(B, C, token, by_token, n, STATE)
    for start in range(first, end, CHUNK):
        for time in range(start, tl.minimum(start + CHUNK, end)):
            value, raw = next_x.to(tl.float32), next_delta.to(tl.float32)
            feed, read = next_B.to(tl.float32)[None, :], next_C.to(tl.float32)[None, :]
            next_x = _row(x, ahead, channels, CHANNELS)
            next_delta = _row(delta, ahead, channels, CHANNELS)
            next_B, next_C = _weights(B, C, ahead, by_token, n, STATE)
            row, token, ahead = rows + token, ahead, _token(order, k, time + 2, length)

            step, _ = _step(raw + offset, SOFTPLUS)
            h = tl.exp2(step[:, None] * rates) * h + (step * value)[:, None] * feed
            duration += step
            if y is not None:
                _write_row(out, row, channels, CHANNELS, tl.sum(h * read, 1) + skip * value)
        if EVERY_CHUNK:
            chunk = sequence * tl.cdiv(length, CHUNK) + start // CHUNK
            _write_tile(states, chunk, channels, n, CHANNELS, STATE, h)
    if y is None:
        _write_tile(summaries, segment, channels, n, CHANNELS, STATE, h)
        _write_row(durations, segment, channels, CHANNELS, duration)
    else:
        if (end == length) & (not EVERY_CHUNK):
            _write_tile(states, sequence, channels, n, CHANNELS, STATE, h)
        if staged is not None:
            _unstage(y, out, batch, length, span, parts, CHANNELS, BLOCK)


@triton.jit
def _chain(decay_a, h_a, decay_b, h_b):
    return decay_a * decay_b, decay_b * h_a + h_b


@triton.jit(do_not_specialize=["batch", "segments", "parts"])
def carry_kernel(
    scratch, A, batch, segments, parts, CHANNELS: tl.constexpr, STATE: tl.constexpr,
    BLOCK: tl.constexpr, TOGETHER: tl.constexpr, BACKWARD: tl.constexpr,
):  # fmt: skip
    """Add to each segment's summary, in place, what is left of those before (or after) it."""
    summaries, durations, _, _, _, _ = _carve(scratch, parts, CHANNELS, STATE)
    size: tl.constexpr = CHANNELS * STATE
    blocks = (size + BLOCK - 1) // BLOCK
    sequence = (tl.program_id(0) // blocks).to(tl.int64)
    cells = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    rates = _row(A, sequence // batch, cells, size)[None, :] * _LOG2_E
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
        _room(staged, 1, parts, length, span, CHANNELS),
        _room(staged, 2, parts, length, span, CHANNELS),
        _room(staged, 3, parts, length, span, CHANNELS),
        _room(staged, 4, parts, length, span, CHANNELS),
    )


@triton.jit(do_not_specialize=_SIZES + _DY_STRIDES)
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
        _turn(x, x_sample, x_channel, own_x, batch, length, span, CHANNELS, BLOCK, True)
        _turn(dy, dy_sample, dy_channel, own_dy, batch, length, span, CHANNELS, BLOCK, True)
        _turn(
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
    summaries, durations, dA, _dD, _dbias, chunk_durations = _carve(scratch, parts, CHANNELS, STATE)
    segment, sequence, k, first, end, channels = _place(batch, length, span, CHANNELS, BLOCK)
    n = tl.arange(0, WIDTH)
    rates = _tile(A, k, channels, n, CHANNELS, STATE) * _LOG2_E
    offset = _row(bias, k, channels, CHANNELS)
    own, rows = sequence % batch * length, sequence * length
    x, dy = x + (own if SHARED else rows) * CHANNELS, dy + (own if SHARED_DY else rows) * CHANNELS
    weights = k * by_direction + sequence % batch * by_sample + n.to(tl.int64) * by_state
    delta, B, C = delta + rows * CHANNELS, B + weights, C + weights
    dC = dBC + (_slot(sequence, length, CHANNELS, BLOCK, APART) + length) * STATE
    dx, ddelta = dx + rows * CHANNELS, ddelta + rows * CHANNELS
    chunks = sequence * tl.cdiv(length, CHUNK)

    h = tl.zeros_like(rates)
    if first > 0:
        h = _tile(states, chunks + first // CHUNK - 1, channels, n, CHANNELS, STATE)
    kept, sent, drate = tl.full(h.shape, 1.0, tl.float32), tl.zeros_like(h), tl.zeros_like(h)
    duration = tl.zeros([BLOCK], tl.float32)
    token, ahead = _token(order, k, first, length), _token(order, k, first + 1, length)
    next_x, next_delta = _row(x, token, channels, CHANNELS), _row(delta, token, channels, CHANNELS)
    next_dy = _row(dy, token, channels, CHANNELS)
    next_B, next_C = _weights(B, C, token, by_token, n, STATE)
    for start in range(first, end, CHUNK):
        elapsed = tl.zeros([BLOCK], tl.float32)
        for time in range(start, tl.minimum(start + CHUNK, end)):
            value, raw = next_x.to(tl.float32), next_delta.to(tl.float32)
            dout = next_dy.to(tl.float32)
            feed, read = next_B.to(tl.float32)[None, :], next_C.to(tl.float32)[None, :]
            next_x, next_dy = (
                _row(x, ahead, channels, CHANNELS),
                _row(dy, ahead, channels, CHANNELS),
            )
            next_delta = _row(delta, ahead, channels, CHANNELS)
            next_B, next_C = _weights(B, C, ahead, by_token, n, STATE)
            here, token, ahead = token, ahead, _token(order, k, time + 2, length)

            step, _ = _step(raw + offset, SOFTPLUS)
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
        _write_row(chunk_durations, chunks + start // CHUNK, channels, CHANNELS, elapsed)
        duration += elapsed
    if SEGMENTED:
        _write_tile(summaries, segment, channels, n, CHANNELS, STATE, sent)
        _write_row(durations, segment, channels, CHANNELS, duration)
    _write_tile(dA, segment, channels, n, CHANNELS, STATE, drate)


@triton.jit(do_not_specialize=_SIZES + _DY_STRIDES)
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
    summaries, _, dA, dD, dbias, chunk_durations = _carve(scratch, parts, CHANNELS, STATE)
    segment, sequence, k, first, end, channels = _place(batch, length, span, CHANNELS, BLOCK)
    n = tl.arange(0, WIDTH)
    rates = _tile(A, k, channels, n, CHANNELS, STATE) * _LOG2_E
    offset, skip = _row(bias, k, channels, CHANNELS), _row(D, k, channels, CHANNELS)
    own, rows = sequence % batch * length, sequence * length
    x, dy = x + (own if SHARED else rows) * CHANNELS, dy + (own if SHARED_DY else rows) * CHANNELS
    weights = k * by_direction + sequence % batch * by_sample + n.to(tl.int64) * by_state
    delta, B, C = delta + rows * CHANNELS, B + weights, C + weights
    dB = dBC + _slot(sequence, length, CHANNELS, BLOCK, APART) * STATE
    own_dx, own_ddelta = dx + rows * CHANNELS, ddelta + rows * CHANNELS
    chunks, inside = sequence * tl.cdiv(length, CHUNK), channels < CHANNELS

    later = tl.zeros_like(rates)
    if end < length:
        later = _tile(summaries, segment + 1, channels, n, CHANNELS, STATE)
    drate = _tile(dA, segment, channels, n, CHANNELS, STATE)
    dskip, doffset = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    token, ahead = _token(order, k, end - 1, length), _token(order, k, end - 2, length)
    next_x, next_delta = _row(x, token, channels, CHANNELS), _row(delta, token, channels, CHANNELS)
    next_dy = _row(dy, token, channels, CHANNELS)
    next_B, next_C = _weights(B, C, token, by_token, n, STATE)
    high, low = _halves(own_dx, own_ddelta, token * CHANNELS, channels)
    next_high, next_low = tl.load(high, inside, 0), tl.load(low, inside, 0)
    for done in range(tl.cdiv(end - first, CHUNK)):
        chunk = (end - 1) // CHUNK - done
        stop = tl.minimum(chunk * CHUNK + CHUNK, end)
        elapsed = _row(chunk_durations, chunks + chunk, channels, CHANNELS)
        dlog_decay = later * _tile(states, chunks + chunk, channels, n, CHANNELS, STATE)
        drate += dlog_decay * elapsed[:, None]
        by_decay = tl.sum(dlog_decay * rates, 1)
        for back in range(stop - chunk * CHUNK):
            value, raw = next_x.to(tl.float32), next_delta.to(tl.float32)
            dout = next_dy.to(tl.float32)
            feed, read = next_B.to(tl.float32)[None, :], next_C.to(tl.float32)[None, :]
            bits = next_high.to(tl.uint32) << 16 | next_low.to(tl.uint32)
            next_x, next_dy = (
                _row(x, ahead, channels, CHANNELS),
                _row(dy, ahead, channels, CHANNELS),
            )
            next_delta = _row(delta, ahead, channels, CHANNELS)
            next_B, next_C = _weights(B, C, ahead, by_token, n, STATE)
            high, low = _halves(own_dx, own_ddelta, ahead * CHANNELS, channels)
            next_high, next_low = tl.load(high, inside, 0), tl.load(low, inside, 0)
            here, token, ahead = token, ahead, _token(order, k, stop - back - 3, length)

            step, slope = _step(raw + offset, SOFTPLUS)
            drive, fed, dh = step * value, later * feed, later + dout[:, None] * read
            drate -= fed * (drive * elapsed)[:, None]
            by_decay += bits.to(tl.float32, bitcast=True) - drive * tl.sum(fed * rates, 1)
            _add_over_channels(dB, here, n, STATE, dh * drive[:, None])
            ddrive = tl.sum(dh * feed, 1)
            draw = (by_decay * _LN_2 + ddrive * value) * slope
            _write_row(own_ddelta, here, channels, CHANNELS, draw)
            _write_row(own_dx, here, channels, CHANNELS, ddrive * step + dout * skip)
            later, elapsed = dh * tl.exp2(step[:, None] * rates), elapsed - step
            dskip, doffset = dskip + dout * value, doffset + draw
    _write_tile(dA, segment, channels, n, CHANNELS, STATE, drate)
    _write_row(dD, segment, channels, CHANNELS, dskip)
    _write_row(dbias, segment, channels, CHANNELS, doffset)
    if staged is not None:
        _unstage(dx_out, dx, batch, length, span, parts, CHANNELS, BLOCK)
        _unstage(ddelta_out, ddelta, batch, length, span, parts, CHANNELS, BLOCK)


@triton.jit
def _total(shares, target, k, count, cells, SIZE: tl.constexpr, TOGETHER: tl.constexpr):
    """Add up direction `k`'s `count` rows of `shares`."""
    ranks = tl.arange(0, TOGETHER)[:, None]
    total = tl.zeros([TOGETHER, cells.shape[0]], tl.float32)
    for done in range(0, count, TOGETHER):
        inside = (done + ranks < count) & (cells < SIZE)[None, :]
        total += tl.load(shares + (k * count + done + ranks) * SIZE + cells[None, :], inside, 0.0)
    _write_row(target, k, cells, SIZE, tl.sum(total, 0))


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
        _, _, of_A, of_D, of_bias, _ = _carve(scratch, parts, CHANNELS, STATE)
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
