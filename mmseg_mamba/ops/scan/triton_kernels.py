"""The scan's CUDA kernels.

A program is one warp. It keeps the states of a block of channels in registers, and walks a segment
of one sequence token by token, so a single long sequence fills the card. Each token is fetched one
step before it is used, which hides the wait for memory.

The backward pass never needs a state and its gradient at once. Let `carried` be the decayed state
before a token, and `later` the gradient that reaches its state from later tokens. From one token to
the one before, the gradient of a log decay changes by `carried * C * dy - later * B * step * x`.
A sweep from first to last finds the first term, and a sweep back the second. The sum restarts from
a stored state at every chunk, so rounding can't build up.
"""

import triton
import triton.language as tl

# Without these Triton compiles again whenever a size is 1 or gains or loses a factor of 16.
_SIZES = ["batch", "length", "span"]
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
def _tile(source, index, channels, n, CHANNELS: tl.constexpr, STATE: tl.constexpr, wanted=True):
    cells, inside = _cells(index, channels, n, CHANNELS, STATE)
    return tl.load(source + cells, mask=inside & wanted, other=0.0)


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
    x, delta, A, B, C, D, bias, order, summaries, durations, states, y, batch, length, span,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr,
    CHUNK: tl.constexpr, SOFTPLUS: tl.constexpr, SHARED: tl.constexpr, EVERY_CHUNK: tl.constexpr,
):  # fmt: skip
    """Without `y`: summarise each segment as if it began from zero. With it: finish the segment."""
    segment, sequence, k, first, end, channels = _place(batch, length, span, CHANNELS, BLOCK)
    n = tl.arange(0, WIDTH)
    rates = _tile(A, k, channels, n, CHANNELS, STATE) * _LOG2_E
    offset, skip = _row(bias, k, channels, CHANNELS), _row(D, k, channels, CHANNELS)
    own, rows = (sequence % batch if SHARED else sequence) * length, sequence * length
    x, delta = x + own * CHANNELS, delta + rows * CHANNELS
    B, C = B + rows * STATE, C + rows * STATE

    h = _tile(summaries, segment - 1, channels, n, CHANNELS, STATE, (first > 0) & (y is not None))
    duration = tl.zeros([BLOCK], tl.float32)
    token, ahead = _token(order, k, first, length), _token(order, k, first + 1, length)
    next_x, next_delta = _row(x, token, channels, CHANNELS), _row(delta, token, channels, CHANNELS)
    next_B, next_C = _row(B, token, n, STATE), _row(C, token, n, STATE)
    for start in range(first, end, CHUNK):
        for time in range(start, tl.minimum(start + CHUNK, end)):
            value, raw = next_x.to(tl.float32), next_delta.to(tl.float32)
            feed, read = next_B.to(tl.float32)[None, :], next_C.to(tl.float32)[None, :]
            next_x = _row(x, ahead, channels, CHANNELS)
            next_delta = _row(delta, ahead, channels, CHANNELS)
            next_B, next_C = _row(B, ahead, n, STATE), _row(C, ahead, n, STATE)
            row, token, ahead = rows + token, ahead, _token(order, k, time + 2, length)

            step, _ = _step(raw + offset, SOFTPLUS)
            h = tl.exp2(step[:, None] * rates) * h + (step * value)[:, None] * feed
            duration += step
            if y is not None:
                _write_row(y, row, channels, CHANNELS, tl.sum(h * read, 1) + skip * value)
        if EVERY_CHUNK:
            chunk = sequence * tl.cdiv(length, CHUNK) + start // CHUNK
            _write_tile(states, chunk, channels, n, CHANNELS, STATE, h)
    if y is None:
        _write_tile(summaries, segment, channels, n, CHANNELS, STATE, h)
        _write_row(durations, segment, channels, CHANNELS, duration)
    elif (end == length) & (not EVERY_CHUNK):
        _write_tile(states, sequence, channels, n, CHANNELS, STATE, h)


@triton.jit
def _chain(decay_a, h_a, decay_b, h_b):
    return decay_a * decay_b, decay_b * h_a + h_b


@triton.jit(do_not_specialize=["batch", "segments"])
def carry_kernel(
    summaries, durations, A, batch, segments, CHANNELS: tl.constexpr, STATE: tl.constexpr,
    BLOCK: tl.constexpr, TOGETHER: tl.constexpr, BACKWARD: tl.constexpr,
):  # fmt: skip
    """Add to each segment's summary, in place, what is left of those before (or after) it."""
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
    """The first row of dB or dC to add to. `APART` gives each block of channels rows of its own."""
    blocks = (CHANNELS + BLOCK - 1) // BLOCK
    return (sequence * blocks + tl.program_id(0) % blocks if APART else sequence) * length


@triton.jit(do_not_specialize=_SIZES)
def sweep_forward_kernel(
    x, delta, A, B, C, D, bias, order, states, dy, summaries, durations, chunk_durations,
    dx, ddelta, dA, dC, batch, length, span,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr,
    CHUNK: tl.constexpr, SOFTPLUS: tl.constexpr, SHARED: tl.constexpr, SHARED_DY: tl.constexpr,
    APART: tl.constexpr,
):  # fmt: skip
    """The gradients that need the states, and what each segment sends to the state before it."""
    segment, sequence, k, first, end, channels = _place(batch, length, span, CHANNELS, BLOCK)
    n = tl.arange(0, WIDTH)
    rates = _tile(A, k, channels, n, CHANNELS, STATE) * _LOG2_E
    offset = _row(bias, k, channels, CHANNELS)
    own, rows = sequence % batch * length, sequence * length
    x, dy = x + (own if SHARED else rows) * CHANNELS, dy + (own if SHARED_DY else rows) * CHANNELS
    delta, B, C = delta + rows * CHANNELS, B + rows * STATE, C + rows * STATE
    dC += _slot(sequence, length, CHANNELS, BLOCK, APART) * STATE
    chunks = sequence * tl.cdiv(length, CHUNK)

    h = _tile(states, chunks + first // CHUNK - 1, channels, n, CHANNELS, STATE, first > 0)
    kept, sent, drate = tl.full(h.shape, 1.0, tl.float32), tl.zeros_like(h), tl.zeros_like(h)
    duration = tl.zeros([BLOCK], tl.float32)
    token, ahead = _token(order, k, first, length), _token(order, k, first + 1, length)
    next_x, next_delta = _row(x, token, channels, CHANNELS), _row(delta, token, channels, CHANNELS)
    next_dy = _row(dy, token, channels, CHANNELS)
    next_B, next_C = _row(B, token, n, STATE), _row(C, token, n, STATE)
    for start in range(first, end, CHUNK):
        elapsed = tl.zeros([BLOCK], tl.float32)
        for time in range(start, tl.minimum(start + CHUNK, end)):
            value, raw = next_x.to(tl.float32), next_delta.to(tl.float32)
            dout = next_dy.to(tl.float32)[:, None]
            feed, read = next_B.to(tl.float32)[None, :], next_C.to(tl.float32)[None, :]
            next_x, next_dy = (
                _row(x, ahead, channels, CHANNELS),
                _row(dy, ahead, channels, CHANNELS),
            )
            next_delta = _row(delta, ahead, channels, CHANNELS)
            next_B, next_C = _row(B, ahead, n, STATE), _row(C, ahead, n, STATE)
            here, token, ahead = token, ahead, _token(order, k, time + 2, length)

            step, _ = _step(raw + offset, SOFTPLUS)
            elapsed += step
            decay, dh = tl.exp2(step[:, None] * rates), dout * read
            carried, kept = decay * h, decay * kept
            h = carried + (step * value)[:, None] * feed
            sent += kept * dh
            drate += carried * dh * elapsed[:, None]
            _add_over_channels(dC, here, n, STATE, h * dout)
            bits = tl.sum(carried * dh * rates, 1).to(tl.uint32, bitcast=True)
            high, low = _halves(dx, ddelta, (rows + here) * CHANNELS, channels)
            tl.store(high, (bits >> 16).to(tl.uint16), channels < CHANNELS)
            tl.store(low, bits.to(tl.uint16), channels < CHANNELS)
        _write_row(chunk_durations, chunks + start // CHUNK, channels, CHANNELS, elapsed)
        duration += elapsed
    _write_tile(summaries, segment, channels, n, CHANNELS, STATE, sent)
    _write_row(durations, segment, channels, CHANNELS, duration)
    _write_tile(dA, segment, channels, n, CHANNELS, STATE, drate)


@triton.jit(do_not_specialize=_SIZES)
def sweep_back_kernel(
    x, delta, A, B, C, D, bias, order, states, dy, summaries, chunk_durations,
    dx, ddelta, dA, dB, dD, dbias, batch, length, span,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr,
    CHUNK: tl.constexpr, SOFTPLUS: tl.constexpr, SHARED: tl.constexpr, SHARED_DY: tl.constexpr,
    APART: tl.constexpr,
):  # fmt: skip
    """The other gradients. dA, dD and dbias are written for each segment."""
    segment, sequence, k, first, end, channels = _place(batch, length, span, CHANNELS, BLOCK)
    n = tl.arange(0, WIDTH)
    rates = _tile(A, k, channels, n, CHANNELS, STATE) * _LOG2_E
    offset, skip = _row(bias, k, channels, CHANNELS), _row(D, k, channels, CHANNELS)
    own, rows = sequence % batch * length, sequence * length
    x, dy = x + (own if SHARED else rows) * CHANNELS, dy + (own if SHARED_DY else rows) * CHANNELS
    delta, B, C = delta + rows * CHANNELS, B + rows * STATE, C + rows * STATE
    dB += _slot(sequence, length, CHANNELS, BLOCK, APART) * STATE
    chunks, inside = sequence * tl.cdiv(length, CHUNK), channels < CHANNELS

    later = _tile(summaries, segment + 1, channels, n, CHANNELS, STATE, end < length)
    drate = _tile(dA, segment, channels, n, CHANNELS, STATE)
    dskip, doffset = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    token, ahead = _token(order, k, end - 1, length), _token(order, k, end - 2, length)
    next_x, next_delta = _row(x, token, channels, CHANNELS), _row(delta, token, channels, CHANNELS)
    next_dy = _row(dy, token, channels, CHANNELS)
    next_B, next_C = _row(B, token, n, STATE), _row(C, token, n, STATE)
    high, low = _halves(dx, ddelta, (rows + token) * CHANNELS, channels)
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
            next_B, next_C = _row(B, ahead, n, STATE), _row(C, ahead, n, STATE)
            high, low = _halves(dx, ddelta, (rows + ahead) * CHANNELS, channels)
            next_high, next_low = tl.load(high, inside, 0), tl.load(low, inside, 0)
            here, token, ahead = token, ahead, _token(order, k, stop - back - 3, length)

            step, slope = _step(raw + offset, SOFTPLUS)
            drive, fed, dh = step * value, later * feed, later + dout[:, None] * read
            drate -= fed * (drive * elapsed)[:, None]
            by_decay += bits.to(tl.float32, bitcast=True) - drive * tl.sum(fed * rates, 1)
            _add_over_channels(dB, here, n, STATE, dh * drive[:, None])
            ddrive = tl.sum(dh * feed, 1)
            draw = (by_decay * _LN_2 + ddrive * value) * slope
            _write_row(ddelta, rows + here, channels, CHANNELS, draw)
            _write_row(dx, rows + here, channels, CHANNELS, ddrive * step + dout * skip)
            later, elapsed = dh * tl.exp2(step[:, None] * rates), elapsed - step
            dskip, doffset = dskip + dout * value, doffset + draw
    _write_tile(dA, segment, channels, n, CHANNELS, STATE, drate)
    _write_row(dD, segment, channels, CHANNELS, dskip)
    _write_row(dbias, segment, channels, CHANNELS, doffset)
