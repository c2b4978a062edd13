"""HybridSeg's gated decoder, and the feature half of its cross-scale consistency."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from mmseg.utils import SampleList
from torch import Tensor, nn

from ...registry import register_part
from ..layers.conv_blocks import BATCH_NORM
from ..losses.consistency import masked_distance
from ..parts import Part, build_part
from .base import PyramidHead


@register_part
class GatedDecoderHead(PyramidHead):
    """Eq. 37-41, over maps listed from fine to coarse; its logits have the finest one's size.

    Args:
        gated: Without the gates, a skip and the decoder's own map are averaged.
        consistency: A loss on the predictions of all levels (Eq. 43), or None.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (64, 128, 256, 512),
        gated: bool = True,
        consistency: Part | None = None,
        norm_cfg: Part = BATCH_NORM,
        **head_settings: Any,
    ) -> None:
        super().__init__(in_channels, channels=None, norm_cfg=norm_cfg, **head_settings)
        widths = list(reversed(in_channels))
        self.convs = nn.ModuleList(
            ConvModule(w, w, 3, padding=1, norm_cfg=norm_cfg) for w in widths
        )
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in pairwise(widths))
        self.gates = nn.ModuleList(nn.Linear(2 * width, 1) for width in widths[1:] if gated)
        self.consistency: Any = build_part(consistency) if consistency else None
        self.side_outputs = nn.ModuleList(
            nn.Conv2d(width, self.out_channels, 1) for width in widths[:-1] if consistency
        )

    def decode(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The decoder's map at each level, from coarse to fine."""
        deepest, *skips = reversed(self._transform_inputs(inputs))
        levels = [self.convs[0](deepest)]
        for index, skip in enumerate(skips):
            below = self.enlarge[index](levels[-1])[..., : skip.shape[2], : skip.shape[3]]
            skip, below = skip.permute(0, 2, 3, 1), below.permute(0, 2, 3, 1)
            levels.append(
                self.convs[index + 1](self._mixed(index, skip, below).permute(0, 3, 1, 2))
            )
        return levels

    def _mixed(self, index: int, skip: Tensor, below: Tensor) -> Tensor:
        if not self.gates:
            return (skip + below) / 2
        # The projection of the joined maps, as a sum that spares joining them.
        gate: Any = self.gates[index]
        for_skip, for_below = gate.weight.chunk(2, 1)
        share = (F.linear(skip, for_skip, gate.bias) + F.linear(below, for_below)).sigmoid()
        return torch.addcmul(below, share, skip - below)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.cls_seg(self.decode(inputs)[-1])

    def loss(
        self, inputs: Sequence[Tensor], batch_data_samples: SampleList, train_cfg: Any
    ) -> dict[str, Tensor]:
        *coarser, finest = self.decode(inputs)
        logits = self.cls_seg(finest)
        terms = self.loss_by_feat(logits, batch_data_samples)
        if self.consistency is not None:
            sides = [side(level) for side, level in zip(self.side_outputs, coarser, strict=True)]
            counted = self._stack_batch_gt(batch_data_samples) != self.ignore_index
            terms["loss_consistency"] = self.consistency.between([logits, *sides[::-1]], counted)
        return terms


@register_part
class FeatureConsistencyHead(BaseModule):
    """Eq. 42, as an auxiliary head: each of the last maps it is given should be like the next.

    A 1x1 projection matches their widths, and the levels' weights are a softmax, since free ones
    would fall without bound. It predicts nothing, so `num_classes` is unused.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (64, 128, 256, 512),
        loss_weight: float = 1.0,
        ignore_index: int = 255,
        num_classes: int | None = None,
        init_cfg: Part | list[Part] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.loss_weight, self.ignore_index = loss_weight, ignore_index
        self.projections = nn.ModuleList(
            nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(in_channels)
        )
        self.level_logits = nn.Parameter(torch.zeros(len(self.projections)))

    def loss(
        self, inputs: Sequence[Tensor], batch_data_samples: SampleList, train_cfg: Any
    ) -> dict[str, Tensor]:
        labels = torch.stack([sample.gt_sem_seg.data for sample in batch_data_samples])
        pairs = pairwise(inputs[-len(self.projections) - 1 :])
        distances = [
            masked_distance(fine, project(coarse), labels != self.ignore_index)
            for project, (fine, coarse) in zip(self.projections, pairs, strict=True)
        ]
        weighted = self.level_logits.softmax(0) * torch.stack(distances)
        return {"loss_consistency": self.loss_weight * weighted.sum()}
