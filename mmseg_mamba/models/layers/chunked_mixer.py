"""`MambaMixer` for inference on a CPU, where allocating memory can cost more than the arithmetic.

The layers around the scan run on one chunk of tokens at a time, which stays in the CPU's cache.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from ...ops import scan_orders
from ...ops.cpu.onednn import packed_linear

CHUNK_ELEMENTS = 2**19  # tokens x inner channels
_SCRATCH: ContextVar[list[Tensor]] = ContextVar("scratch")


def with_shared_scratch(forward: Callable[[Tensor], Any], x: Tensor) -> Any:
    """Call `forward`, during which all chunked mixers reuse one scratch buffer."""
    mark = _SCRATCH.set([])
    try:
        return forward(x)
    finally:
        _SCRATCH.reset(mark)


def _scratch(*shapes: tuple[int, ...]) -> list[Tensor]:
    sizes, kept = [math.prod(shape) for shape in shapes], _SCRATCH.get([])
    if not kept or len(kept[0]) < sum(sizes):
        kept[:] = [torch.empty(sum(sizes), dtype=torch.float32)]
    parts = kept[0][: sum(sizes)].split(sizes)
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


class ChunkedMixer:
    """Computes a trained `MambaMixer`'s output, in float32."""

    def __init__(self, mixer: Any) -> None:
        self.mixer, self.scan_weights = mixer, mixer.scan_weights()
        self.to_x, self.to_gate = map(packed_linear, mixer.in_proj.weight.chunk(2))
        for layer in mixer.x_proj, mixer.out_proj:
            layer.forward = packed_linear(layer.weight)

    def __call__(self, tokens: Tensor, out: Tensor | None = None) -> Tensor:
        """The result is added to `out`, which must be contiguous."""
        out = torch.zeros(tokens.shape, dtype=torch.float32) if out is None else out
        order = scan_orders(self.mixer.orders, *tokens.shape[1:3])
        with torch.autocast("cpu", enabled=False):
            for own, result in zip(tokens.float().flatten(1, 2), out.flatten(1, 2), strict=True):
                self._add_mixed(own, tokens.shape[2], order, result)
        return out

    def _add_mixed(self, tokens: Tensor, width: int, order: Tensor, out: Tensor) -> None:
        from ...ops.scan import numba_scan  # here, since importing Numba is slow

        mixer, (A, D, bias) = self.mixer, self.scan_weights
        (directions, inner, state), length = A.shape, tokens.shape[0]
        x, y, B, C = _scratch(
            (length, inner), *((directions, length, last) for last in (inner, state, state))
        )
        # A chunk is whole rows, and its convolution also reads some tokens on either side.
        size = max(CHUNK_ELEMENTS // (inner * width), 1) * width
        chunks = [slice(first, first + size) for first in range(0, length, size)]
        before, after = (width, width) if mixer.conv_2d else (mixer.conv1d.kernel_size[0] - 1, 0)
        for chunk in chunks:
            earlier = min(chunk.start, before)
            unmixed = self.to_x(tokens[None, chunk.start - earlier : chunk.stop + after])
            x[chunk] = mixer.convolve(unmixed, width)[0, earlier : earlier + size]
            y[:, chunk], B[:, chunk], C[:, chunk] = mixer.select(x[chunk])
        tensors = x[None, None], y[:, None], A, B[:, None], C[:, None], D, bias, order
        plan = numba_scan.Plan(tensors, channels_first=False, softplus=True)
        plan.forward(tensors, every_chunk=False, y=tensors[1])
        for chunk in chunks:
            out[chunk] += mixer.gated(y[:, None, chunk], self.to_gate(tokens[chunk]))[0]
