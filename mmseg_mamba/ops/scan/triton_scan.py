"""The scan on CUDA: buffers and launches for `triton_kernels`."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from . import triton_kernels as kernels
from .contract import CHUNK, ScanInputs
from .triton_transpose import copy_tokens

# The channels x states that a warp keeps. With 16-bit tokens it has registers for twice as many.
_CELLS = 512
_PROGRAMS_A_PROCESSOR = 40
_CARRY_BLOCK, _CARRIED_TOGETHER = 64, 32


def _blocks(size: int, block: int) -> int:
    return -(-size // block)


@cache
def _programs_wanted(device: torch.device) -> int:
    if device.type != "cuda":  # Triton's interpreter
        return 4
    return _PROGRAMS_A_PROCESSOR * torch.cuda.get_device_properties(device).multi_processor_count


class _Plan:
    """One scan, cut into as many segments as it takes to fill the card."""

    def __init__(self, inputs: ScanInputs, softplus: bool) -> None:
        self.directions, self.batch, self.length, self.channels = inputs.delta.shape
        self.state = inputs.A.shape[-1]
        width = 1 << (self.state - 1).bit_length()
        cells = _CELLS * (2 if inputs.x.element_size() == inputs.delta.element_size() == 2 else 1)
        block = max(min(cells // width, 64), 1)
        self.blocks, self.sequences = _blocks(self.channels, block), self.directions * self.batch
        wanted = max(_programs_wanted(inputs.x.device) // (self.sequences * self.blocks), 1)
        self.span = CHUNK * _blocks(self.length, CHUNK * wanted)
        self.segments = _blocks(self.length, self.span)
        self.tensors = [_channels_last(each) for each in inputs[:7]]
        self.A, self.order = (
            self.tensors[2],
            None if inputs.order is None else inputs.order.contiguous(),
        )
        self.constants = dict(
            CHANNELS=self.channels, STATE=self.state, BLOCK=block, WIDTH=width, CHUNK=CHUNK,
            SOFTPLUS=softplus, SHARED=len(inputs.x) == 1,
        )  # fmt: skip

    def floats(self, *shape: int) -> Tensor:
        return self.A.new_empty((self.directions, self.batch, *shape))

    def summaries(self) -> tuple[Tensor, Tensor]:
        """Room for a state and for the sum of the steps, in each segment."""
        shape = self.segments, self.channels
        return self.floats(*shape, self.state), self.floats(*shape)

    def sweep(self, kernel: Any, *buffers: Tensor | None, **constants: bool) -> None:
        kernel[(self.sequences * self.segments * self.blocks,)](
            *self.tensors, self.order, *buffers, self.batch, self.length, self.span,
            **self.constants, **constants, num_warps=1, num_stages=1,
        )  # fmt: skip

    def carry(self, summaries: Tensor, durations: Tensor, backward: bool) -> None:
        programs = self.sequences * _blocks(self.channels * self.state, _CARRY_BLOCK)
        kernels.carry_kernel[(programs,)](
            summaries, durations, self.A, self.batch, self.segments, self.channels, self.state,
            _CARRY_BLOCK, _CARRIED_TOGETHER, backward,
        )  # fmt: skip


def _channels_last(tokens: Tensor) -> Tensor:
    if tokens.is_contiguous() or tokens.ndim != 4:
        return tokens.contiguous()
    return copy_tokens(tokens, tokens.new_empty(tokens.shape))


def _laid_out(inputs: ScanInputs, tokens: Tensor) -> Tensor:
    if not inputs.channels_first:
        return tokens
    return copy_tokens(tokens, inputs.new_tokens(tokens, tokens.dtype))


def forward(inputs: ScanInputs, softplus: bool, every_chunk: bool) -> tuple[Tensor, Tensor]:
    # Triton launches on the current device, whichever one holds the tensors.
    with torch.cuda.device_of(inputs.x):
        plan = _Plan(inputs, softplus)
        summaries, durations = plan.summaries()
        y = inputs.x.new_empty(inputs.delta.shape)
        states = inputs.new_states(every_chunk).mT.contiguous()
        if plan.segments > 1:
            plan.sweep(kernels.forward_kernel, summaries, durations, None, None, EVERY_CHUNK=False)
            plan.carry(summaries, durations, backward=False)
        plan.sweep(kernels.forward_kernel, summaries, None, states, y, EVERY_CHUNK=every_chunk)
        return _laid_out(inputs, y), states.mT


def backward(
    inputs: ScanInputs, softplus: bool, states: Tensor, grad_y: Tensor
) -> tuple[Tensor, ...]:
    with torch.cuda.device_of(inputs.x):
        plan = _Plan(inputs, softplus)
        dx, ddelta, *others = _sweeps(plan, states.mT.contiguous(), _channels_last(grad_y))
        del plan  # and with it any copies of the inputs
        return _laid_out(inputs, dx), _laid_out(inputs, ddelta), *others


def _sweeps(plan: _Plan, states: Tensor, dy: Tensor) -> tuple[Tensor, ...]:
    (summaries, durations), x, delta = plan.summaries(), plan.tensors[0], plan.tensors[1]
    dx, ddelta = x.new_empty(delta.shape), torch.empty_like(delta)
    dA, chunk_durations = torch.empty_like(summaries), plan.floats(states.shape[2], plan.channels)
    dD, dbias = torch.empty_like(durations), torch.empty_like(durations)
    # Blocks of channels add to dB and dC in any order, unless the results must repeat bit for bit.
    apart = torch.are_deterministic_algorithms_enabled()
    shape = plan.directions, plan.batch, plan.blocks if apart else 1, plan.length, plan.state
    dB, dC = dA.new_zeros(shape), dA.new_zeros(shape)
    options = dict(SHARED_DY=len(dy) == 1, APART=apart)
    plan.sweep(
        kernels.sweep_forward_kernel, states, dy, summaries, durations, chunk_durations,
        dx, ddelta, dA, dC, **options,
    )  # fmt: skip
    if plan.segments > 1:
        plan.carry(summaries, durations, backward=True)
    plan.sweep(
        kernels.sweep_back_kernel, states, dy, summaries, chunk_durations,
        dx, ddelta, dA, dB, dD, dbias, **options,
    )  # fmt: skip
    dB, dC = (each.sum(2) if apart else each.squeeze(2) for each in (dB, dC))
    return dx, ddelta, dA.sum((1, 2)), dB, dC, dD.sum((1, 2)), dbias.sum((1, 2))
