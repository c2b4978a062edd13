"""Ways to merge a detail map with a context map of the same shape, `(N, channels, H, W)`."""

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from ...registry import register_part
from ..parts import Part
from .conv_blocks import BATCH_NORM, mean_over


@register_part
class RecombineAttention(nn.Module):
    """LDMNet's RAM, Eq. 2-6: a gate from each row's mean and each column's maximum."""

    def __init__(self, channels: int, reduction: int = 4, norm_cfg: Part = BATCH_NORM) -> None:
        super().__init__()
        self.encode = ConvModule(channels, channels // reduction, 1, norm_cfg=norm_cfg)
        self.by_row = nn.Conv2d(channels // reduction, channels, 1)
        self.by_column = nn.Conv2d(channels // reduction, channels, 1)

    def forward(self, detail: Tensor, context: Tensor) -> Tensor:
        both = detail + context
        highest = both.permute(0, 2, 3, 1).amax(1).mT  # fast only with the channels last
        profiles = torch.cat([mean_over(both, (3,)), highest], 2)[..., None]
        rows, columns = self.encode(profiles).split(list(both.shape[2:]), 2)
        # Multiplied with the channels last, so that the gate has the layout of the maps.
        gate = self.by_row(rows).permute(0, 2, 3, 1) * self.by_column(columns).permute(0, 3, 2, 1)
        return context + gate.sigmoid().permute(0, 3, 1, 2) * (detail - context)


@register_part
class AttentionalFeatureFusion(nn.Module):
    """AFF, which the paper compares RAM with: a gate from each pixel and from the whole map."""

    def __init__(self, channels: int, reduction: int = 4, norm_cfg: Part = BATCH_NORM) -> None:
        super().__init__()
        self.local, self.overall = (
            nn.Sequential(
                ConvModule(channels, channels // reduction, 1, norm_cfg=norm_cfg),
                ConvModule(channels // reduction, channels, 1, norm_cfg=norm_cfg, act_cfg=None),
            )
            for _ in range(2)
        )

    def forward(self, detail: Tensor, context: Tensor) -> Tensor:
        both = detail + context
        gate = (self.local(both) + self.overall(mean_over(both, (2, 3))[..., None, None])).sigmoid()
        return context + gate * (detail - context)
