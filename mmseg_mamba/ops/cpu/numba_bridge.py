"""Hands tensors, and torch's number of threads, to Numba kernels."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch

from ...utils.errors import InputError

# Numba's fallback thread pool aborts the process when two Python threads enter it at once.
_ONE_AT_A_TIME = threading.Lock()
_launched_in: list[int] = []  # the id of the process in which Numba's threads were started

# Reference counts are calls in the middle of loops. Without them a function can allocate nothing.
uncounted = numba.njit(error_model="numpy", _nrt=False)


def kernel(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit`, cached on disk if there is a folder that can be written."""

    def compile_lazily(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Numba found no such folder
            return numba.njit(**options)(function)

    return compile_lazily


def as_arrays(*tensors: torch.Tensor) -> tuple[np.ndarray, ...]:
    """As contiguous float32. A tensor that is so already shares its memory, and can be written."""
    return tuple(tensor.detach().contiguous().float().numpy() for tensor in tensors)


def as_bits(tensor: torch.Tensor) -> np.ndarray:
    """Contiguous float32 as it is, or bfloat16 as the int16 that `simd` loads and stores."""
    tensor = tensor.contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@contextmanager
def torch_threads() -> Iterator[int]:
    """Yield the number of threads that `numba.prange` will use inside the block."""
    if not _launched_in:
        _launched_in.append(os.getpid())
    elif _launched_in[0] != os.getpid() and numba.threading_layer() == "omp":
        raise InputError(  # or OpenMP would kill this process
            "This process was forked after a model had run in its parent, which Numba's threads "
            'do not survive. Fork before the first prediction, or use the "spawn" start method.'
        )
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    with _ONE_AT_A_TIME:
        before = numba.get_num_threads()
        if before != threads:
            numba.set_num_threads(threads)
        try:
            yield threads
        finally:
            if before != threads:
                numba.set_num_threads(before)
            # Numba shares torch's OpenMP runtime, and resets its thread count on start-up.
            if torch.get_num_threads() != wanted:
                torch.set_num_threads(wanted)
