import torch
from mmseg.registry import MODELS
from torch import Tensor

from ..logits import class_probabilities
from .base import PixelLoss, weighted_mean


def _neighbours(maps: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    pairs = maps.shape[axis] - 1
    return maps.narrow(axis, 0, pairs), maps.narrow(axis, 1, pairs)


@MODELS.register_module()
class EdgeLoss(PixelLoss):
    """Binary cross-entropy on whether two adjacent pixels are of different classes.

    The prediction is the chance that their classes differ, so the head needs no edge output.
    """

    default_name = "loss_edge"

    def of_batch(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        probabilities = class_probabilities(logits)
        losses, pair_shares = [], []
        for axis in (-2, -1):
            same = torch.mul(*_neighbours(probabilities, axis)).sum(1)
            right = torch.where(torch.eq(*_neighbours(labels, axis)), same, 1 - same)
            losses.append(-(right.clamp(min=0) + 1e-6).log().flatten())
            pair_shares.append(torch.minimum(*_neighbours(shares, axis)).flatten())
        return weighted_mean(torch.cat(losses), torch.cat(pair_shares))
