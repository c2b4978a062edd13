"""Deformable sampling as a torch operator."""

import importlib
import warnings
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ..dispatch import (
    constant_when_compiled,
    define_operator,
    differentiable,
    first_order_only,
    is_exporting,
)
from ..scan.backends import choose_backend
from .torch_sample import by_grid_sample

POINTS = 9


def deformable_sample(features: Tensor, offsets: Tensor, masks: Tensor) -> Tensor:
    """Nine bilinear samples for each pixel: `sum_k masks[k] * features(p + p_k + offsets[k])`.

    `p_k` runs over the 3x3 neighbourhood, row by row. Outside the map the features are zero.

    Args:
        features: `(N, C, H, W)`; the result has its shape and type.
        offsets: `(N, groups, 9, 2, H, W)`, x then y, in pixels. Consecutive channels share a group.
        masks: `(N, groups, 9, H, W)`.
    """
    batch, channels, height, width = features.shape
    groups = masks.shape[1]
    expected = (batch, groups, POINTS, 2, height, width)
    if offsets.shape != expected or masks.shape != offsets[:, :, :, 0].shape or channels % groups:
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (features, offsets, masks))
        raise ValueError(f"These shapes are not those that deformable_sample documents: {shapes}.")
    backend = "torch" if is_exporting() else _backend(features.device)
    if backend == "torch" or features.dtype == torch.float64:
        return by_grid_sample(features, offsets, masks)
    grouped, points = _for_kernels(features, offsets, masks)
    return _sample(grouped, points, backend).flatten(3).permute(0, 3, 1, 2)


def _for_kernels(features: Tensor, offsets: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """`(N, H, W, groups, channels)`, and `(N, H, W, groups, 9, 3)` for x, y and the mask."""
    grouped = features.permute(0, 2, 3, 1).unflatten(3, (masks.shape[1], -1))
    parts = [each.permute(0, 4, 5, 1, 2, 3) for each in (offsets, masks[:, :, :, None])]
    return grouped.contiguous(), torch.cat(parts, 5).contiguous()


@constant_when_compiled
def _backend(device: torch.device) -> str:
    """The scan's, if it has a kernel for this too."""
    name = choose_backend(device)
    return name if name == "numba" or (name == "triton" and _triton_works(device)) else "torch"


@cache
def _triton_works(device: torch.device) -> bool:
    """A GPU kernel is built for the user's card and driver, and can import yet fail to launch."""
    generator = torch.Generator().manual_seed(0)
    shapes = (1, 8, 3, 5), (1, 2, POINTS, 2, 3, 5), (1, 2, POINTS, 3, 5)
    inputs = [torch.randn(shape, generator=generator, device="cpu").to(device) for shape in shapes]
    features, points = _for_kernels(*inputs)
    try:
        out = _forward(features, points, "triton")
        # The sampling is linear in the features, and in the masks, so these three sums are equal.
        dfeatures, dpoints = _backward(features, points, out, "triton")
        sums = [(out * out).sum(), (dfeatures * features).sum(), (dpoints * points)[..., 2].sum()]
        expected = by_grid_sample(*inputs)
        torch.testing.assert_close(out.flatten(3).permute(0, 3, 1, 2), expected, rtol=0, atol=1e-3)
        torch.testing.assert_close(sums[1:], sums[:1] * 2, rtol=1e-3, atol=0)
    except Exception as error:  # a broken binary package can raise anything
        warnings.warn(f"Sampling without Triton on {device}: {error}", stacklevel=2)
        return False
    return True


def _kernels(backend: str) -> Any:
    return importlib.import_module(f".{backend}_sample", __package__)


def _forward(features: Tensor, points: Tensor, backend: str) -> Tensor:
    if points.device != features.device:
        raise ValueError(f"The features are on {features.device}, the offsets on {points.device}.")
    return _kernels(backend).forward(features.contiguous(), points.contiguous()).to(features.dtype)


def _backward(features: Tensor, points: Tensor, grad: Tensor, backend: str) -> list[Tensor]:
    tensors = [tensor.contiguous() for tensor in (features, points, grad)]
    dfeatures, dpoints = _kernels(backend).backward(*tensors)
    return [dfeatures.to(features.dtype), dpoints.to(points.dtype)]


SAMPLE_OPERATOR = define_operator(
    "deformable_sample(Tensor features, Tensor points, str backend) -> Tensor",
    _forward,
    lambda features, *_: features.new_empty(features.shape),
)
_sample_backward = define_operator(
    "deformable_gradient(Tensor features, Tensor points, Tensor grad, str backend) -> Tensor[]",
    _backward,
    lambda *arguments: [tensor.new_empty(tensor.shape) for tensor in arguments[:2]],
)


class _SampleGradient(torch.autograd.Function):
    @staticmethod
    def forward(*arguments: Any) -> Tensor:
        return SAMPLE_OPERATOR(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        *tensors, ctx.backend = inputs
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *first_order_only(_sample_backward, *ctx.saved_tensors, grad, ctx.backend), None


_sample = differentiable(SAMPLE_OPERATOR, _SampleGradient)
