"""Deformable sampling as a torch operator."""

import importlib
from typing import Any

import torch
from torch import Tensor

from ..library import constant_when_compiled, define_operator, differentiable, is_exporting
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
    if backend not in ("numba", "triton") or features.dtype == torch.float64:
        return by_grid_sample(features, offsets, masks)
    grouped = features.permute(0, 2, 3, 1).unflatten(3, (groups, -1))
    points = torch.cat(
        [offsets.permute(0, 4, 5, 1, 2, 3), masks.permute(0, 3, 4, 1, 2)[..., None]], 5
    )
    return (
        _sample(grouped.contiguous(), points.contiguous(), backend).flatten(3).permute(0, 3, 1, 2)
    )


@constant_when_compiled
def _backend(device: torch.device) -> str:
    return choose_backend(device)


def _kernels(backend: str) -> Any:
    """They take contiguous `(N, H, W, groups, channels)` and `(N, H, W, groups, 9, 3)`, in which
    a point is its x and y offsets and its mask."""
    return importlib.import_module(f".{backend}_sample", __package__)


def _forward(features: Tensor, points: Tensor, backend: str) -> Tensor:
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
        return *_sample_backward(*ctx.saved_tensors, grad, ctx.backend), None


_sample = differentiable(SAMPLE_OPERATOR, _SampleGradient)
