"""Cross-entropy, on all pixels or on the hardest."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import TASK_UTILS
from mmseg.structures import BasePixelSampler
from torch import Tensor

from ...ops.dispatch import is_traced
from ...registry import register_part
from ...utils.errors import InputError
from .base import PixelLoss, weighted_mean


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.shape[1] == 1:
        return F.binary_cross_entropy_with_logits(logits[:, 0], labels.float(), reduction="none")
    return F.cross_entropy(logits, labels, reduction="none")


def _nth_largest(values: Tensor, n: int) -> Tensor:
    if values.is_cpu and not is_traced():  # NumPy's selection is vectorised, and torch's is not
        return torch.as_tensor(np.partition(values.numpy(), -n)[-n])
    return values.topk(n, sorted=False).values.min()


def _hard_pixels(losses: Tensor, counted: Tensor, thresh: float, min_kept: int) -> Tensor:
    """Pixels whose true class is less likely than `thresh`; at least `min_kept` for each image."""
    losses = losses.detach().masked_fill(~counted, -1)
    kept = min(max(min_kept * len(losses), 1), losses.numel())
    return counted & (losses >= _nth_largest(losses.flatten(), kept).clamp(max=-math.log(thresh)))


@register_part
class PixelCrossEntropyLoss(PixelLoss):
    """torch's cross-entropy; binary cross-entropy when there is one channel."""

    default_name = "loss_ce"
    class_weight: Tensor | None

    def __init__(
        self,
        class_weight: Sequence[float] | None = None,
        loss_weight: float = 1.0,
        loss_name: str | None = None,
    ) -> None:
        super().__init__(loss_weight, loss_name)
        if isinstance(class_weight, str):  # "from_data" has become numbers by now, if it could
            raise InputError(f"class_weight={class_weight!r} needs numbers, or a FolderDataset.")
        weights = None if class_weight is None else torch.tensor(class_weight, dtype=torch.float32)
        self.register_buffer("class_weight", weights, persistent=False)

    def of_batch(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        return weighted_mean(_cross_entropy(logits, labels), self._weigh(logits, labels, shares))

    def of_each_pixel(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        return _cross_entropy(logits, labels) * self._weigh(logits, labels, shares)

    def _weigh(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        if self.class_weight is None:
            return shares
        if len(self.class_weight) != (classes := max(logits.shape[1], 2)):
            raise InputError(f"class_weight has {len(self.class_weight)} values, not {classes}.")
        return shares * self.class_weight[labels]


@register_part
class HardPixelCrossEntropyLoss(PixelCrossEntropyLoss):
    """Cross-entropy with online hard example mining; see `HardPixelSampler`."""

    default_name = "loss_ohem"

    def __init__(
        self,
        thresh: float = 0.7,
        min_kept: int = 100_000,
        class_weight: Sequence[float] | None = None,
        loss_weight: float = 1.0,
        loss_name: str | None = None,
    ) -> None:
        super().__init__(class_weight, loss_weight, loss_name)
        self.thresh, self.min_kept = thresh, min_kept

    def of_batch(self, logits: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        losses = _cross_entropy(logits, labels)
        hard = _hard_pixels(losses, shares > 0, self.thresh, self.min_kept)
        return weighted_mean(losses, self._weigh(logits, labels, shares) * hard)


@TASK_UTILS.register_module()
class HardPixelSampler(BasePixelSampler):
    """Has all of a head's losses count only the pixels whose true class is less likely than
    `thresh`, topped up with the next hardest to `min_kept` for each image of the batch."""

    def __init__(
        self, context: BaseDecodeHead, thresh: float = 0.7, min_kept: int = 100_000
    ) -> None:
        super().__init__()
        self.ignore_index = context.ignore_index
        self.thresh, self.min_kept = thresh, min_kept

    @torch.no_grad()
    def sample(self, seg_logit: Tensor, seg_label: Tensor) -> Tensor:
        counted = seg_label[:, 0] != self.ignore_index
        losses = _cross_entropy(seg_logit.float(), seg_label[:, 0] * counted)
        return _hard_pixels(losses, counted, self.thresh, self.min_kept).float()
