"""Replays a network's kernels as one CUDA graph, which spares launching each from Python."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

_STEADY_CALLS = 3  # of one shape in a row; these also warm the caches that capture can't fill
_ONE_CAPTURE = threading.Lock()  # torch allows no more in a process


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    """Capture on a new stream, and restore the current one even if the capture fails."""
    with (
        torch.cuda.stream(torch.cuda.current_stream()),
        torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"),
    ):
        yield


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    outputs: Tensor


class CudaGraphRunner:
    """Runs `function`, as a CUDA graph once the input's shape repeats and a replay has matched."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.function, self.usable = function, True
        self.recording: _Recording | None = None
        self.recent: list[torch.Size] = []
        self.lock = threading.Lock()  # a recording has one set of buffers

    def __call__(self, inputs: Tensor) -> Tensor:
        with self.lock, torch.cuda.device_of(inputs):
            if self.recording is not None and self.recording.inputs.shape == inputs.shape:
                self.recent = []
                return self._replay(self.recording, inputs)
            outputs = self.function(inputs)
            self.recent = [*self.recent[1 - _STEADY_CALLS :], inputs.shape]
            if self.usable and self.recent == [inputs.shape] * _STEADY_CALLS:
                self._record(inputs, outputs)
            return outputs

    def _replay(self, recording: _Recording, inputs: Tensor) -> Tensor:
        recording.inputs.copy_(inputs)
        recording.graph.replay()
        return recording.outputs.clone()

    def _record(self, inputs: Tensor, expected: Tensor) -> None:
        self.recording = None
        try:
            graph, blank = torch.cuda.CUDAGraph(), torch.zeros_like(inputs)
            with _ONE_CAPTURE, _capturing(graph):
                recording = _Recording(graph, blank, self.function(blank))
            if not torch.allclose(self._replay(recording, inputs), expected, rtol=1e-3, atol=1e-3):
                raise RuntimeError("a replay gave other logits")
            self.recording = recording
        except RuntimeError as error:
            self.usable = False
            warnings.warn(f"Running without CUDA graphs: {error}", stacklevel=2)
