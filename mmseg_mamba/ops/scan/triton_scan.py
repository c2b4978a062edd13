"""The scan on CUDA: buffers and launches for `triton_kernels`."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from . import triton_kernels as kernels
from .contract import CHUNK, ScanInputs

_CELLS = 512  # channels x states that a warp keeps
_PROGRAMS_A_PROCESSOR = 32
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
        block = max(min(_CELLS // width, 64), 1)
        self.blocks, self.sequences = _blocks(self.channels, block), self.directions * self.batch
        wanted = max(_programs_wanted(inputs.x.device) // (self.sequences * self.blocks), 1)
        self.span = CHUNK * _blocks(self.length, CHUNK * wanted)
        self.segments = _blocks(self.length, self.span)
        self.tensors = [None if each is None else each.contiguous() for each in inputs[:8]]
        self.A = inputs.A.contiguous()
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
            *self.tensors, *buffers, self.batch, self.length, self.span,
            **self.constants, **constants, num_warps=1, num_stages=1,
        )  # fmt: skip

    def carry(self, summaries: Tensor, durations: Tensor, backward: bool) -> None:
        programs = self.sequences * _blocks(self.channels * self.state, _CARRY_BLOCK)
        kernels.carry_kernel[(programs,)](
            summaries, durations, self.A, self.batch, self.segments, self.channels, self.state,
            _CARRY_BLOCK, _CARRIED_TOGETHER, backward,
        )  # fmt: skip


def forward(inputs: ScanInputs, softplus: bool, every_chunk: bool) -> tuple[Tensor, Tensor]:
    plan = _Plan(inputs, softplus)
    summaries, durations = plan.summaries()
    y, states = (
        inputs.x.new_empty(inputs.delta.shape),
        inputs.new_states(every_chunk).mT.contiguous(),
    )
    # Triton launches on the current device, whichever one holds the tensors.
    with torch.cuda.device_of(y):
        if plan.segments > 1:
            plan.sweep(kernels.forward_kernel, summaries, durations, None, None, EVERY_CHUNK=False)
            plan.carry(summaries, durations, backward=False)
        plan.sweep(kernels.forward_kernel, summaries, None, states, y, EVERY_CHUNK=every_chunk)
    return y, states.mT


def backward(
    inputs: ScanInputs, softplus: bool, states: Tensor, grad_y: Tensor
) -> tuple[Tensor, ...]:
    plan, states, dy = _Plan(inputs, softplus), states.mT.contiguous(), grad_y.contiguous()
    (summaries, durations), (dA, _) = plan.summaries(), plan.summaries()
    chunk_durations = plan.floats(states.shape[2], plan.channels)
    dx, ddelta = (like.new_empty(inputs.delta.shape) for like in (inputs.x, inputs.delta))
    dD, dbias = per_channel = durations.new_empty((2, *durations.shape))
    # Blocks of channels add to dB and dC in any order, unless the results must repeat bit for bit.
    apart = torch.are_deterministic_algorithms_enabled()
    slots = plan.blocks if apart else 1
    dB, dC = per_token = dA.new_zeros((2, *dA.shape[:2], slots, plan.length, plan.state))
    options = dict(SHARED_DY=len(dy) == 1, APART=apart)
    with torch.cuda.device_of(dy):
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
    dB, dC = per_token.sum(3) if apart else per_token[:, :, :, 0]
    dD, dbias = per_channel.sum((2, 3))
    return dx, ddelta, dA.sum((1, 2)), dB, dC, dD, dbias
