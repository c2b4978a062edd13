"""Calls oneDNN with weights that are laid out for it once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def has_onednn() -> bool:
    on_x86 = "AVX" in torch.backends.cpu.get_cpu_capability()
    return on_x86 and torch.backends.mkldnn.is_available()


def packed_linear(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """Return `x @ weight.T` as a function. On AMD's CPUs oneDNN is twice as fast as torch's MKL."""
    if not has_onednn():
        return lambda x: x @ weight.T
    operators: Any = torch.ops.mkldnn
    packed = operators._reorder_linear_weight(weight.contiguous(), None)
    return lambda x: operators._linear_pointwise.default(x, packed, None, "none", [], "")
