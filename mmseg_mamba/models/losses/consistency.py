from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from ...registry import register_part
from ..logits import class_probabilities
from ..parts import resize_like
from .base import PixelLoss, weighted_mean


def masked_distance(fine: Tensor, coarse: Tensor, counted: Tensor) -> Tensor:
    """The mean squared difference of two maps at the finer's size, where `(N, 1, h, w)` is set."""
    difference = fine.float() - resize_like(coarse.float(), fine)
    shares = F.interpolate(counted.float(), fine.shape[2:], mode="nearest-exact")[:, 0]
    return weighted_mean((difference * difference).sum(1), shares) / fine.shape[1]


@register_part
class ScaleConsistencyLoss(PixelLoss):
    """HybridSeg's Eq. 43: the prediction at each scale should be like that at the next.

    A head with one output has no other scales. There the prediction is compared with its own means
    over 2x2, 4x4 and 8x8 blocks within each true class, which penalises speckle but not edges.
    """

    default_name = "loss_consistency"

    def between(self, logits: Sequence[Tensor], counted: Tensor) -> Tensor:
        """For logits from fine to coarse; `counted` is `(N, 1, H, W)`, false where ignored."""
        pairs = pairwise(map(class_probabilities, logits))
        distances = [masked_distance(fine, coarse, counted) for fine, coarse in pairs]
        return self.loss_weight * torch.stack(distances).sum()

    def of_batch(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        probabilities = class_probabilities(logits)
        right = probabilities.gather(1, labels[:, None])
        members = torch.zeros_like(probabilities).scatter(1, labels[:, None], shares[:, None])
        levels = [right[:, 0]]
        for block in 2, 4, 8:
            total, size = (
                F.avg_pool2d(x, block, ceil_mode=True) for x in (members * right, members)
            )
            means = F.interpolate(total / size.clamp(min=1e-12), scale_factor=block)
            levels.append(means.gather(1, labels[:, None])[:, 0])
        return weighted_mean(sum((a - b) ** 2 for a, b in pairwise(levels)), shares)  # type: ignore[arg-type]
