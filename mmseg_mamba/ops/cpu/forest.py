"""Walks decision trees, on the CPU."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .numba_bridge import as_arrays, kernel, torch_threads

_BLOCK = 4096  # pixels that go through one tree while it is in the cache


@kernel(parallel=True, nogil=True)
def _walk(
    pixels: np.ndarray, roots: np.ndarray, splits: np.ndarray, limits: np.ndarray,
    shares: np.ndarray, totals: np.ndarray,
) -> int:  # fmt: skip
    """Returns how many walks met a node that no tree could have; the arrays come from a file."""
    faults = 0
    for block in prange((len(pixels) + _BLOCK - 1) // _BLOCK):
        for root in roots:
            for pixel in range(block * _BLOCK, min((block + 1) * _BLOCK, len(pixels))):
                node, parent = np.int64(root), -1
                while parent < node < len(splits) and 0 <= splits[node, 0] < pixels.shape[1]:
                    goes_right = pixels[pixel, splits[node, 0]] > limits[node]
                    node, parent = np.int64(splits[node, 1 + goes_right]), node  # type: ignore[assignment]
                if parent < node < len(splits) and splits[node, 0] < 0:
                    for label in range(totals.shape[1]):
                        totals[pixel, label] += shares[node, label]
                else:
                    faults += 1
    return faults


def forest_shares(
    pixels: Tensor, roots: Tensor, splits: Tensor, limits: Tensor, shares: Tensor
) -> Tensor:
    """The trees' mean `shares` for each of `(n, bands)`; see `RandomForestHead` for the arrays."""
    nodes = len(limits)
    if not len(roots) or splits.shape != (nodes, 3) or shares.ndim != 2 or len(shares) != nodes:
        raise IndexError("The forest's arrays do not fit each other.")
    totals = torch.zeros(len(pixels), shares.shape[1])
    points, *floats = as_arrays(pixels, limits, shares, totals)
    with torch_threads():
        if _walk(points, roots.numpy(), splits.numpy(), *floats):
            raise IndexError("The forest has a node that leads nowhere.")
    return totals / len(roots)
