"""What our heads share."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.utils import SampleList
from torch import Tensor, nn

from ..logits import DEFAULT_THRESHOLD, choose_classes
from ..parts import Part


class PixelHead(BaseDecodeHead):
    """MMSeg's head, made right for one output channel: a threshold of 0.5 and a true accuracy.

    Args:
        subpixels: Above 1, each cell also predicts a correction for this many parts of each of its
            sides, which places edges more finely for almost no work.
    """

    def __init__(
        self,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        loss_decode: Part | list[Part] = {"type": "mmseg_mamba.PixelCrossEntropyLoss"},
        subpixels: int = 1,
        **head_settings: Any,
    ) -> None:
        super().__init__(threshold=threshold, loss_decode=loss_decode, **head_settings)
        if self.out_channels == 1 and self.num_classes != 2:
            raise ValueError(f"One output channel can't tell {self.num_classes} classes apart.")
        self.subpixels = subpixels
        if subpixels > 1:
            self.correction = nn.Conv2d(self.channels, self.out_channels * subpixels**2, 1)
            for parameter in self.correction.parameters():
                nn.init.zeros_(parameter)

    def cls_seg(self, feat: Tensor) -> Tensor:
        return self.with_subpixels(super().cls_seg(feat), feat)

    def with_subpixels(self, logits: Tensor, features: Tensor) -> Tensor:
        if self.subpixels == 1:
            return logits
        # Channels first, in which upsampling and shuffling a few classes is many times faster.
        smooth = F.interpolate(logits.contiguous(), scale_factor=self.subpixels, mode="bilinear")
        logits = smooth + F.pixel_shuffle(self.correction(features).contiguous(), self.subpixels)
        # MMSeg's `predict` ends in an argmax over the classes, which is slow in that order.
        return logits if self.training else logits.contiguous(memory_format=torch.channels_last)

    def loss_by_feat(self, seg_logits: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        labels = self._stack_batch_gt(batch_data_samples)
        # Channels first, where softmax over a few classes is many times faster.
        logits = F.interpolate(
            seg_logits.float().contiguous(),
            labels.shape[2:],
            mode="bilinear",
            align_corners=self.align_corners,
        )
        weight = None if self.sampler is None else self.sampler.sample(logits, labels)
        labels = labels[:, 0]
        several = isinstance(self.loss_decode, nn.ModuleList)
        terms: dict[str, Tensor] = {}
        for loss in self.loss_decode if several else [self.loss_decode]:
            term = loss(logits, labels, weight=weight, ignore_index=self.ignore_index)
            terms[loss.loss_name] = terms.get(loss.loss_name, 0) + term
        with torch.no_grad():
            right = choose_classes(logits.unbind(1), self.threshold) == labels
            counted = labels != self.ignore_index
            terms["acc_seg"] = 100 * (right & counted).sum() / counted.sum().clamp(min=1)
        return terms


class PyramidHead(PixelHead):
    """A head on several maps, listed from fine to coarse. `channels` defaults to the finest's."""

    def __init__(
        self,
        in_channels: Sequence[int],
        in_index: Sequence[int] | None = None,
        dropout_ratio: float = 0.0,
        channels: int | None = None,
        **head_settings: Any,
    ) -> None:
        super().__init__(
            in_channels=list(in_channels),
            channels=channels or in_channels[0],
            in_index=list(in_index or range(len(in_channels))),
            input_transform="multiple_select",
            dropout_ratio=dropout_ratio,
            **head_settings,
        )
