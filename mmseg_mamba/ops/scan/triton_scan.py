"""The scan on CUDA: buffers and launches for the Triton kernels.

A small scan takes the card less time than Python takes to launch it. So a plan works out all that
it can once, and its calls only allocate and launch.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..triton_launch import ALIGNMENT, Launch
from .contract import CHUNK, ScanInputs
from .triton_backward import sweep_back_kernel, sweep_forward_kernel, totals_kernel
from .triton_forward import carry_kernel, forward_kernel

# The channels x states that a warp keeps. With 16-bit tokens it has registers for twice as many.
_CELLS = 512
_PROGRAMS_A_PROCESSOR = 40
_SHORT = 4  # chunks; cutting no more than these into segments would not repay the launches
_BLOCK, _TOGETHER = 64, 32  # of the kernels that add up segments
_FLOAT = torch.float32


def _blocks(size: int, block: int) -> int:
    return -(-size // block)


@cache
def _programs_wanted(device: torch.device) -> int:
    if device.type != "cuda":  # Triton's interpreter
        return 8
    return _PROGRAMS_A_PROCESSOR * torch.cuda.get_device_properties(device).multi_processor_count


def _is_plain(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and tensor.data_ptr() % ALIGNMENT == 0


def _is_readable(tokens: Tensor, channels_first: bool) -> bool:
    if channels_first:
        return tokens.stride(-1) == 1 and tokens.data_ptr() % ALIGNMENT == 0
    return _is_plain(tokens)


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class _Backward(NamedTuple):
    sweep_forward: Launch
    carry: Launch
    sweep_back: Launch
    totals: Launch
    dBC_size: int
    copies_dy: bool


class Plan:
    """Scans tensors with the shapes, strides, types and alignment of these. See `contract.Plan`."""

    def __init__(self, tensors: Sequence[Any], channels_first: bool, softplus: bool) -> None:
        x, delta, A, B, C, D, bias, order = tensors
        alike = B.stride() == C.stride()
        readable = [_is_readable(x, channels_first), _is_readable(delta, channels_first)]
        readable += [_is_plain(A), alike, alike, _is_plain(D), _is_plain(bias)]
        readable += [order is None or _is_plain(order)]
        self.copied = [index for index, is_readable in enumerate(readable) if not is_readable]
        tensors = self._readable(tensors)
        inputs = ScanInputs.viewing(tensors, channels_first)

        directions, batch, length, channels = inputs.delta.shape
        state, self.channels_first = A.shape[-1], channels_first
        width = 1 << (state - 1).bit_length()
        cells = _CELLS * (2 if x.element_size() == delta.element_size() == 2 else 1)
        block = max(min(cells // width, 64), 1)
        self.blocks, self.sequences = _blocks(channels, block), directions * batch
        wanted = _programs_wanted(x.device) // (self.sequences * self.blocks)
        chunks = _blocks(length, CHUNK)
        span = CHUNK * (chunks if chunks <= _SHORT else _blocks(chunks, max(wanted, 1)))
        self.segments = _blocks(length, span)
        self.parts = self.sequences * self.segments

        self.device_index, self.tokens_shape = x.get_device(), tuple(delta.shape)
        self.shares_x = len(inputs.x) < directions
        self.types = [None if each is None else each.dtype for each in tensors]
        self.staged_type = torch.promote_types(x.dtype, delta.dtype) if channels_first else None
        self.state_shapes = [(directions, batch, kept, channels, state) for kept in (1, chunks)]
        self.summaries_size = self.parts * channels * (state + 1)
        self.scratch_size = (
            2 * self.summaries_size + (self.parts + self.sequences * chunks) * channels
        )
        by_direction, by_sample, by_token, by_state = inputs.B.stride()
        self.settings = dict(
            directions=directions, batch=batch, length=length, span=span, segments=self.segments,
            parts=self.parts, by_direction=by_direction, by_sample=by_sample, by_token=by_token,
            by_state=by_state, x_sample=x.stride(0), x_channel=x.stride(1),
            delta_sample=delta.stride(0), delta_channel=delta.stride(1),
            CHANNELS=channels, STATE=state, BLOCK=block, WIDTH=width, CHUNK=CHUNK,
            SOFTPLUS=softplus, SHARED=self.shares_x, CHANNELS_FIRST=channels_first,
        )  # fmt: skip
        self.forwards: dict[bool, tuple[Launch, Launch, Launch]] = {}
        self.backwards: dict[tuple[Any, ...], _Backward] = {}

    def _readable(self, tensors: Sequence[Any]) -> Sequence[Any]:
        if not self.copied:
            return tensors
        return [_copy(each) if i in self.copied else each for i, each in enumerate(tensors)]

    def _distinct(self, dy: Tensor) -> Tensor:
        """If the directions were summed, they share one gradient."""
        return dy[:1] if dy.stride(0) == 0 and not self.channels_first else dy

    def _staged(self, delta: Tensor, count: int) -> Tensor | None:
        if not self.channels_first:
            return None
        return delta.new_empty(count * delta.numel(), dtype=self.staged_type)

    def forward(self, tensors: Sequence[Any], every_chunk: bool) -> tuple[Tensor, Tensor]:
        x, delta, A, *_ = tensors = self._readable(tensors)
        # Triton launches on the current device, whichever one holds the tensors.
        with torch.cuda.device(self.device_index):
            if every_chunk not in self.forwards:
                self.forwards[every_chunk] = self._plan_forward(every_chunk)
            summarise, carry, finish = self.forwards[every_chunk]
            y, states = (
                x.new_empty(*self.tokens_shape),
                A.new_empty(*self.state_shapes[every_chunk]),
            )
            scratch, staged = states, self._staged(delta, 2)  # a single segment needs no scratch
            if self.segments > 1:
                scratch = A.new_empty(self.summaries_size)
                summarise(*tensors, scratch, staged, None, None)
                carry(scratch, A)
            finish(*tensors, scratch, staged, states, y)
        return y, states

    def backward(self, tensors: Sequence[Any], states: Tensor, dy: Tensor) -> list[Tensor]:
        x, delta, A, B, C, D, bias, _ = tensors = self._readable(tensors)
        states = states if _is_plain(states) else _copy(states)
        apart = torch.are_deterministic_algorithms_enabled()
        key = dy.dtype, dy.stride(), dy.data_ptr() % ALIGNMENT, apart
        with torch.cuda.device(self.device_index):
            if key not in self.backwards:
                self.backwards[key] = self._plan_backward(dy, apart)
            launches = self.backwards[key]
            if launches.copies_dy:
                dy = _copy(self._distinct(dy))
            scratch, dBC = A.new_empty(self.scratch_size), A.new_zeros(launches.dBC_size)
            dx, ddelta = x.new_empty(*self.tokens_shape), delta.new_empty(*self.tokens_shape)
            buffers = scratch, self._staged(delta, 5), states, dy, dx, ddelta, dBC
            launches.sweep_forward(*tensors, *buffers)
            if self.segments > 1:
                launches.carry(scratch, A)
            launches.sweep_back(*tensors, *buffers)
            totals = [torch.empty_like(A), B.new_empty(*B.shape), C.new_empty(*C.shape)]
            totals += torch.empty_like(D), torch.empty_like(bias)
            launches.totals(scratch, dBC, *totals)
        return [dx.sum(0, keepdim=True) if self.shares_x else dx, ddelta, *totals]

    def _sweep(self, kernel: Any, outputs: Sequence[torch.dtype | None], **more: Any) -> Launch:
        types = *self.types, _FLOAT, self.staged_type, *outputs
        programs, settings = self.parts * self.blocks, self.settings | more
        return Launch(kernel, programs, types, settings, num_warps=1, num_stages=1)

    def _adding_up(
        self, kernel: Any, programs: int, types: Sequence[torch.dtype | None], **more: Any
    ) -> Launch:
        return Launch(
            kernel, programs, types, self.settings | more | {"BLOCK": _BLOCK, "TOGETHER": _TOGETHER}
        )

    def _cell_blocks(self) -> int:
        return _blocks(self.settings["CHANNELS"] * self.settings["STATE"], _BLOCK)

    def _carry(self, backward: bool) -> Launch:
        programs = self.sequences * self._cell_blocks()
        return self._adding_up(carry_kernel, programs, [_FLOAT] * 2, BACKWARD=backward)

    # Both compile what a longer sequence would need too, so that a new length never has to wait.

    def _plan_forward(self, every_chunk: bool) -> tuple[Launch, Launch, Launch]:
        return (
            self._sweep(forward_kernel, (None, None), EVERY_CHUNK=False),
            self._carry(backward=False),
            self._sweep(forward_kernel, (_FLOAT, self.types[0]), EVERY_CHUNK=every_chunk),
        )

    def _plan_backward(self, dy: Tensor, apart: bool) -> _Backward:
        """Blocks of channels add to dB and dC in any order, unless they are kept `apart`."""
        dy = self._distinct(dy)
        copies_dy = not _is_readable(dy, self.channels_first)
        dy_sample, dy_channel, *_ = (_copy(dy) if copies_dy else dy).stride()
        more = dict(
            dy_sample=dy_sample,
            dy_channel=dy_channel,
            SHARED_DY=dy.shape != self.tokens_shape,
            APART=apart,
        )
        outputs = _FLOAT, dy.dtype, *self.types[:2], _FLOAT
        whole, segmented = (
            self._sweep(sweep_forward_kernel, outputs, SEGMENTED=each, **more)
            for each in (False, True)
        )
        length, slots = self.settings["length"], self.blocks if apart else 1
        programs = self.settings["directions"] * self._cell_blocks()
        programs += self.sequences * _blocks(length, _BLOCK)
        types = _FLOAT, _FLOAT, *self.types[2:7]
        return _Backward(
            segmented if self.segments > 1 else whole,
            self._carry(backward=True),
            self._sweep(sweep_back_kernel, outputs, **more),
            self._adding_up(totals_kernel, programs, types, SLOTS=slots),
            self.sequences * slots * 2 * length * self.settings["STATE"],
            copies_dy,
        )
