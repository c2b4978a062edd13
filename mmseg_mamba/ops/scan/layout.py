"""Copies between mamba-ssm's layout and ours. On CPU, torch's copies cost more than the scan."""

from typing import Any

import torch
from torch import Tensor

from ..library import define_operator, differentiable
from .backends import choose_backend


def swap_layout(tensor: Tensor) -> Tensor:
    """Contiguous `(batch, groups, n, length)` from `(groups, batch, length, n)`, or the reverse."""
    if tensor.is_cpu and tensor.dtype == torch.float32 and tensor.stride(3) == 1:
        return _swap(tensor)
    return tensor.permute(1, 0, 3, 2).contiguous()


def _empty_swapped(tensor: Tensor) -> Tensor:
    return tensor.new_empty([tensor.shape[axis] for axis in (1, 0, 3, 2)])


def _run(tensor: Tensor) -> Tensor:
    swapped = _empty_swapped(tensor)
    if choose_backend(tensor.device) != "numba":
        return swapped.copy_(tensor.permute(1, 0, 3, 2))
    from .numba_transpose import swap_into

    swap_into(tensor.contiguous(), swapped)
    return swapped


_OPERATOR = define_operator("swap_layout(Tensor tensor) -> Tensor", _run, _empty_swapped)


class _SwapGradient(torch.autograd.Function):
    @staticmethod
    def forward(tensor: Tensor) -> Tensor:
        return _OPERATOR(tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return swap_layout(gradient)


_swap = differentiable(_OPERATOR, _SwapGradient)
