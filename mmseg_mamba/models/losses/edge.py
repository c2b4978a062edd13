"""Losses on pairs of adjacent pixels. A pair counts only if both of its pixels do."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...registry import register_part
from ..logits import class_probabilities
from .base import PixelLoss


def _neighbours(maps: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    pairs = maps.shape[axis] - 1
    return maps.narrow(axis, 0, pairs), maps.narrow(axis, 1, pairs)


def _mean_over_pairs(loss_along: Callable[[int], Tensor], shares: Tensor) -> Tensor:
    down, across = (torch.minimum(*_neighbours(shares, axis)) for axis in (-2, -1))
    total = (loss_along(-2) * down).sum() + (loss_along(-1) * across).sum()
    return total / (down.sum() + across.sum()).clamp(min=1e-12)


@register_part
class EdgeLoss(PixelLoss):
    """HybridSeg's Eq. 47: binary cross-entropy on whether adjacent pixels differ in class.

    The prediction is the chance that their classes differ, so the head needs no edge output.
    """

    default_name = "loss_edge"

    def of_batch(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        probabilities = class_probabilities(logits)

        def loss_along(axis: int) -> Tensor:
            same = torch.mul(*_neighbours(probabilities, axis)).sum(1)
            right = torch.where(torch.eq(*_neighbours(labels, axis)), same, 1 - same)
            return -(right.clamp(min=0) + 1e-6).log()

        return _mean_over_pairs(loss_along, shares)


@register_part
class StructureLoss(PixelLoss):
    """HybridSeg's Eq. 46: the squared difference between the spatial gradients of the predicted
    and the true class maps."""

    default_name = "loss_structure"

    def of_batch(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        minus_one = -torch.ones_like(shares)[:, None]
        error = class_probabilities(logits).scatter_add(1, labels[:, None], minus_one)

        def loss_along(axis: int) -> Tensor:
            change = torch.sub(*_neighbours(error, axis))
            return (change * change).sum(1)

        return _mean_over_pairs(loss_along, shares)
