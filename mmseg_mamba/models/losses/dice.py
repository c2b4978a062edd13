from torch import Tensor

from ...registry import register_part
from ..logits import class_probabilities
from .base import PixelLoss, weighted_mean


@register_part
class ClassDiceLoss(PixelLoss):
    """One minus soft Dice, taken for each class over the batch and averaged over those labelled in
    it, so that a rare class counts as much as a common one."""

    default_name = "loss_dice"

    def of_batch(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        predicted = class_probabilities(logits) * shares[:, None]
        hits = predicted.gather(1, labels[:, None])
        zeros = logits.new_zeros((*labels.shape[:2], predicted.shape[1]))
        # Row by row first: one running float32 sum over a whole batch would lose digits.
        overlap, labelled = (
            zeros.scatter_add(2, labels, values).sum((0, 1)) for values in (hits[:, 0], shares)
        )
        dice = 2 * overlap / (predicted.sum((0, 2, 3)) + labelled).clamp(min=1e-12)
        return weighted_mean(1 - dice, (labelled > 0).float())
