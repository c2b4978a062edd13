"""The scan on CUDA.

A program owns one chunk of one sequence and a block of channels, so a single long sequence fills
the card. Each pass takes three launches: summarise every chunk as if it began from zero, carry the
summaries along the sequence, then finish every chunk from its true boundary. There are no atomics,
so results repeat bit for bit.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .contract import CHUNK, ScanInputs

# Without these Triton compiles again whenever a size is 1 or gains or loses a factor of 16.
_SIZES = ["batch", "length"]
_CHANNEL_BLOCK = 32
_WARPS = 4
_BACKWARD_WARPS = 8
_CARRY_BLOCK = 128


@triton.jit
def _chain(decay_a, h_a, decay_b, h_b):
    return decay_a * decay_b, decay_b * h_a + h_b


@triton.jit
def _program(length, CHANNELS: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr):
    """This program's chunk among all chunks, its sequence, its steps along it, its channels."""
    program = tl.program_id(0).to(tl.int64)
    blocks = (CHANNELS + BLOCK - 1) // BLOCK
    chunks = tl.cdiv(length, CHUNK)
    chunk = program // blocks
    times = (chunk % chunks) * CHUNK + tl.arange(0, CHUNK)
    return chunk, chunk // chunks, times, (program % blocks) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def _tokens(order, direction, times, length):
    """The tokens visited at `times`, and which of them exist."""
    tokens = tl.load(order + direction * length + times, mask=times < length, other=-1)
    return tokens, (tokens >= 0) & (tokens < length)


@triton.jit
def _read(source, rows, live, channels, CHANNELS: tl.constexpr):
    inside = live[:, None] & (channels < CHANNELS)[None, :]
    cells = rows[:, None] * CHANNELS + channels[None, :]
    return tl.load(source + cells, mask=inside, other=0.0).to(tl.float32)


@triton.jit
def _write(target, rows, live, channels, CHANNELS: tl.constexpr, tile):
    inside = live[:, None] & (channels < CHANNELS)[None, :]
    cells = rows[:, None] * CHANNELS + channels[None, :]
    tl.store(target + cells, tile.to(target.dtype.element_ty), mask=inside)


@triton.jit
def _per_token(source, rows, live, n, STATE: tl.constexpr):
    return tl.load(source + rows * STATE + n, mask=live, other=0.0).to(tl.float32)[:, None]


@triton.jit
def _per_channel(source, row, channels, CHANNELS: tl.constexpr, wanted=True):
    inside = (channels < CHANNELS) & wanted
    return tl.load(source + row * CHANNELS + channels, mask=inside, other=0.0)[None, :]


@triton.jit
def _write_sum(target, row, channels, CHANNELS: tl.constexpr, tile):
    tl.store(target + row * CHANNELS + channels, tl.sum(tile, 0), mask=channels < CHANNELS)


@triton.jit
def _steps(delta, offset, rows, live, channels, CHANNELS: tl.constexpr, SOFTPLUS: tl.constexpr):
    """Step sizes and their derivatives. Past the end a step is zero, which keeps the state."""
    step = _read(delta, rows, live, channels, CHANNELS) + offset
    slope = tl.full(step.shape, 1.0, tl.float32)
    if SOFTPLUS:
        small = tl.exp(-tl.abs(step))
        slope = tl.where(step < 0, small, 1.0) / (1 + small)
        series = small * (1 - small * (1 / 2 - small * (1 / 3 - small / 4)))
        step = tl.where(step < 0, 0.0, step) + tl.where(small < 0.03, series, tl.log(1 + small))
    return tl.where(live[:, None], step, 0.0), tl.where(live[:, None], slope, 0.0)


@triton.jit(do_not_specialize=_SIZES)
def summarise_kernel(
    values, delta, A, weights, bias, order, summaries, durations, batch, length,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr,
    SOFTPLUS: tl.constexpr, SHARED: tl.constexpr, BACKWARD: tl.constexpr,
):  # fmt: skip
    """What a chunk adds to the state at its end (from x and B) or, going backward, to the
    gradient of the state before its start (from the output's gradient and C)."""
    chunk, sequence, times, channels = _program(length, CHANNELS, CHUNK, BLOCK)
    k = sequence // batch
    tokens, live = _tokens(order, k, times, length)
    rows = sequence * length + tokens
    own = sequence % batch if SHARED else sequence
    value = _read(values, own * length + tokens, live, channels, CHANNELS)
    offset = _per_channel(bias, k, channels, CHANNELS)
    step, _ = _steps(delta, offset, rows, live, channels, CHANNELS, SOFTPLUS)
    if BACKWARD:
        elapsed = tl.cumsum(step, 0)
    else:
        elapsed = tl.cumsum(step, 0, reverse=True) - step
        value *= step
    _write_sum(durations, chunk, channels, CHANNELS, step)
    for n in range(STATE):
        rate = _per_channel(A, k * STATE + n, channels, CHANNELS)
        share = tl.exp(elapsed * rate) * value * _per_token(weights, rows, live, n, STATE)
        _write_sum(summaries, chunk * STATE + n, channels, CHANNELS, share)


@triton.jit(do_not_specialize=_SIZES)
def carry_kernel(
    summaries, durations, A, batch, length,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr,
    BACKWARD: tl.constexpr,
):  # fmt: skip
    """Add to each chunk's summary, in place, what is left of those before (or after) it."""
    program = tl.program_id(0).to(tl.int64)
    blocks = (STATE * CHANNELS + BLOCK - 1) // BLOCK
    sequence = program // blocks
    cells = (program % blocks) * BLOCK + tl.arange(0, BLOCK)
    inside = cells < STATE * CHANNELS
    rate = tl.load(A + sequence // batch * STATE * CHANNELS + cells, mask=inside, other=0.0)
    chunks = tl.cdiv(length, CHUNK)
    h = tl.zeros([BLOCK], tl.float32)
    for visited in range(chunks):
        chunk = sequence * chunks + (chunks - 1 - visited if BACKWARD else visited)
        duration = tl.load(durations + chunk * CHANNELS + cells % CHANNELS, mask=inside, other=0.0)
        summary = summaries + chunk * STATE * CHANNELS + cells
        h = tl.exp(duration * rate) * h + tl.load(summary, mask=inside, other=0.0)
        tl.store(summary, h, mask=inside)


@triton.jit(do_not_specialize=_SIZES)
def output_kernel(
    x, delta, A, B, C, D, bias, order, states, y, batch, length,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr,
    SOFTPLUS: tl.constexpr, SHARED: tl.constexpr,
):  # fmt: skip
    chunk, sequence, times, channels = _program(length, CHANNELS, CHUNK, BLOCK)
    k = sequence // batch
    tokens, live = _tokens(order, k, times, length)
    rows = sequence * length + tokens
    own = sequence % batch if SHARED else sequence
    value = _read(x, own * length + tokens, live, channels, CHANNELS)
    offset = _per_channel(bias, k, channels, CHANNELS)
    step, _ = _steps(delta, offset, rows, live, channels, CHANNELS, SOFTPLUS)
    drive = step * value
    out = value * _per_channel(D, k, channels, CHANNELS)
    has_earlier = chunk % tl.cdiv(length, CHUNK) > 0
    for n in range(STATE):
        decay = tl.exp(step * _per_channel(A, k * STATE + n, channels, CHANNELS))
        start = _per_channel(states, (chunk - 1) * STATE + n, channels, CHANNELS, has_earlier)
        fed = drive * _per_token(B, rows, live, n, STATE)
        kept, h = tl.associative_scan((decay, fed), 0, _chain)
        out += (h + kept * start) * _per_token(C, rows, live, n, STATE)
    _write(y, rows, live, channels, CHANNELS, out)


@triton.jit(do_not_specialize=_SIZES)
def gradient_kernel(
    x, delta, A, B, C, D, bias, order, states, from_later, dy,
    dx, ddelta, dA, dB, dC, dD, dbias, batch, length,
    CHANNELS: tl.constexpr, STATE: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr,
    SOFTPLUS: tl.constexpr, SHARED: tl.constexpr, SHARED_DY: tl.constexpr,
):  # fmt: skip
    """dA, dD and dbias are written for each chunk, dB and dC for each block of channels."""
    chunk, sequence, times, channels = _program(length, CHANNELS, CHUNK, BLOCK)
    k = sequence // batch
    tokens, live = _tokens(order, k, times, length)
    rows = sequence * length + tokens
    own = sequence % batch if SHARED else sequence
    value = _read(x, own * length + tokens, live, channels, CHANNELS)
    own = sequence % batch if SHARED_DY else sequence
    dout = _read(dy, own * length + tokens, live, channels, CHANNELS)
    offset = _per_channel(bias, k, channels, CHANNELS)
    step, slope = _steps(delta, offset, rows, live, channels, CHANNELS, SOFTPLUS)

    # A state's gradient decays by the next token's step; `from_later` has the next chunk's in it.
    following, next_live = _tokens(order, k, times + 1, length)
    next_live &= tl.arange(0, CHUNK) < CHUNK - 1
    next_rows = sequence * length + following
    next_step, _ = _steps(delta, offset, next_rows, next_live, channels, CHANNELS, SOFTPLUS)

    chunks = tl.cdiv(length, CHUNK)
    has_earlier, has_later = chunk % chunks > 0, chunk % chunks < chunks - 1
    blocks = (CHANNELS + BLOCK - 1) // BLOCK
    partial = (rows * blocks + tl.program_id(0) % blocks) * STATE
    drive = step * value
    dstep = tl.zeros([CHUNK, BLOCK], tl.float32)
    ddrive = tl.zeros([CHUNK, BLOCK], tl.float32)
    for n in range(STATE):
        rate = _per_channel(A, k * STATE + n, channels, CHANNELS)
        start = _per_channel(states, (chunk - 1) * STATE + n, channels, CHANNELS, has_earlier)
        weight = _per_token(B, rows, live, n, STATE)
        fed = drive * weight
        kept, h = tl.associative_scan((tl.exp(step * rate), fed), 0, _chain)
        carried = (h - fed) + kept * start
        tl.store(dC + partial + n, tl.sum((carried + fed) * dout, 1), mask=live)

        end = _per_channel(from_later, (chunk + 1) * STATE + n, channels, CHANNELS, has_later)
        read = dout * _per_token(C, rows, live, n, STATE)
        kept, dh = tl.associative_scan((tl.exp(next_step * rate), read), 0, _chain, reverse=True)
        dh += kept * end
        tl.store(dB + partial + n, tl.sum(dh * drive, 1), mask=live)
        _write_sum(dA, chunk * STATE + n, channels, CHANNELS, dh * carried * step)
        dstep += dh * carried * rate
        ddrive += dh * weight

    draw = (dstep + ddrive * value) * slope
    dvalue = ddrive * step + dout * _per_channel(D, k, channels, CHANNELS)
    _write(ddelta, rows, live, channels, CHANNELS, draw)
    _write(dx, rows, live, channels, CHANNELS, dvalue)
    _write_sum(dD, chunk, channels, CHANNELS, dout * value)
    _write_sum(dbias, chunk, channels, CHANNELS, draw)


def _launch(kernel: Any, inputs: ScanInputs, *tensors: Tensor, **constants: int) -> None:
    directions, batch, length, channels = inputs.delta.shape
    state = inputs.A.shape[-1]
    if kernel is carry_kernel:
        block, per_sequence = _CARRY_BLOCK, triton.cdiv(state * channels, _CARRY_BLOCK)
    else:
        block = _CHANNEL_BLOCK
        per_sequence = triton.cdiv(length, CHUNK) * triton.cdiv(channels, block)
    warps = _BACKWARD_WARPS if kernel is gradient_kernel else _WARPS
    # Triton launches on the current device, whichever one holds the tensors.
    with torch.cuda.device_of(inputs.x):
        kernel[(directions * batch * per_sequence,)](
            *tensors, batch, length,
            CHANNELS=channels, STATE=state, CHUNK=CHUNK, BLOCK=block, num_warps=warps, **constants,
        )  # fmt: skip


def _kernel_inputs(inputs: ScanInputs) -> tuple[Tensor, ...]:
    x, delta, A, B, C, D, bias, *_ = inputs
    tensors = (x, delta, A.mT, B, C, D, bias, inputs.visiting_order())
    return tuple(tensor.contiguous() for tensor in tensors)


def _boundaries(
    inputs: ScanInputs, tensors: tuple[Tensor, ...], softplus: bool, dy: Tensor | None
) -> Tensor:
    """The state after each chunk or, given `dy`, the gradient of the state before each chunk."""
    x, delta, A, B, C, _, bias, order = tensors
    values, weights = (x, B) if dy is None else (dy, C)
    summaries = inputs.new_states(every_chunk=True)
    durations = summaries.new_empty(summaries[:, :, :, 0].shape)
    _launch(
        summarise_kernel, inputs, values, delta, A, weights, bias, order, summaries, durations,
        SOFTPLUS=softplus, SHARED=len(values) == 1, BACKWARD=dy is not None,
    )  # fmt: skip
    _launch(carry_kernel, inputs, summaries, durations, A, BACKWARD=dy is not None)
    return summaries


def forward(inputs: ScanInputs, softplus: bool, every_chunk: bool) -> tuple[Tensor, Tensor]:
    tensors = _kernel_inputs(inputs)
    states = _boundaries(inputs, tensors, softplus, None)
    y = inputs.x.new_empty(inputs.delta.shape)
    shared = len(inputs.x) == 1
    _launch(output_kernel, inputs, *tensors, states, y, SOFTPLUS=softplus, SHARED=shared)
    if every_chunk:
        return y, states
    return y, inputs.new_states(every_chunk).copy_(states[:, :, -1:])


def backward(
    inputs: ScanInputs, softplus: bool, states: Tensor, grad_y: Tensor
) -> tuple[Tensor, ...]:
    tensors, grad_y = _kernel_inputs(inputs), grad_y.contiguous()
    from_later = _boundaries(inputs, tensors, softplus, grad_y)
    *tokens, channels = inputs.delta.shape
    blocks, state = triton.cdiv(channels, _CHANNEL_BLOCK), inputs.A.shape[-1]
    dx, ddelta = (like.new_empty(inputs.delta.shape) for like in (inputs.x, inputs.delta))
    dA = torch.empty_like(states)
    dB, dC = (states.new_empty((*tokens, blocks, state)) for _ in range(2))
    dD, dbias = (states.new_empty(states[:, :, :, 0].shape) for _ in range(2))
    _launch(
        gradient_kernel, inputs, *tensors, states, from_later, grad_y,
        dx, ddelta, dA, dB, dC, dD, dbias,
        SOFTPLUS=softplus, SHARED=len(inputs.x) == 1, SHARED_DY=len(grad_y) == 1,
    )  # fmt: skip
    per_chunk = (1, 2)
    dA, dD, dbias = dA.sum(per_chunk).mT, dD.sum(per_chunk), dbias.sum(per_chunk)
    return dx, ddelta, dA, dB.sum(3), dC.sum(3), dD, dbias
