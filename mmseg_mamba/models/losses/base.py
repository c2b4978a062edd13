"""The one signature that all our losses have, so that each works in any MMSeg head."""

import torch
from torch import Tensor, nn


class PixelLoss(nn.Module):
    """A loss on logits `(N, classes or 1, H, W)` and labels `(N, H, W)`, computed in float32.

    Ignored pixels add nothing and get no gradient. With none left, the loss is a zero that still
    has a gradient.
    """

    default_name: str

    def __init__(self, loss_weight: float = 1.0, loss_name: str | None = None) -> None:
        super().__init__()
        self.loss_weight = loss_weight
        self.loss_name = loss_name or self.default_name

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        weight: Tensor | None = None,
        ignore_index: int = 255,
        reduction_override: str | None = None,
    ) -> Tensor:
        """`weight` is a pixel sampler's. MMSeg's ranks pixels with `reduction_override="none"`."""
        counted = labels != ignore_index
        labels = labels * counted
        shares = counted.float() if weight is None else counted * weight.float()
        with torch.autocast("cuda" if logits.is_cuda else "cpu", enabled=False):
            compute = self.of_each_pixel if reduction_override == "none" else self.of_batch
            return self.loss_weight * compute(logits.float(), labels, shares)

    def of_batch(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        """`shares` says how much each pixel counts. An ignored one has share 0 and label 0."""
        raise NotImplementedError

    def of_each_pixel(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        """A loss of whole regions has no opinion on single pixels."""
        return torch.zeros_like(shares)


def weighted_mean(values: Tensor, shares: Tensor) -> Tensor:
    return (values * shares).sum() / shares.sum().clamp(min=1e-12)
