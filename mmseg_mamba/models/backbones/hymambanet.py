"""HyMambaNet's encoder."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from ...registry import register_part
from ..layers.conv_blocks import BATCH_NORM, GELU
from ..parts import Part, build_part
from .staged import StagedBackbone


@register_part
class HyMambaEncoder(StagedBackbone):
    """A U-Net encoder. Returns a map for each level, at strides of `stem_stride` x 1, 2, 4, ...

    Args:
        widths: The channels of each level.
        stem_stride: Above 1, a strided convolution comes first. The paper has none.
        block: Each level's convolutions; takes `in_channels`, `out_channels` and `norm_cfg`.
        multi_scale, frequency: Parts that take `channels`, or None to leave them out.
        multi_scale_levels, frequency_levels: The levels that have them, from 0.
    """

    def __init__(
        self,
        in_channels: int = 3,
        widths: Sequence[int] = (16, 32, 64, 128, 672),
        stem_stride: int = 1,
        block: Part = {"type": "mmseg_mamba.EnhancedVGGBlock"},
        multi_scale: Part | None = {"type": "mmseg_mamba.MultiScaleEnhancer"},
        multi_scale_levels: Sequence[int] = (2, 3, 4),
        frequency: Part | None = {"type": "mmseg_mamba.FrequencyEnhancer"},
        frequency_levels: Sequence[int] = (0, 1, 2),
        norm_cfg: Part = BATCH_NORM,
        init_cfg: Part | list[Part] | None = None,
        **staged_settings: Any,
    ) -> None:
        super().__init__(init_cfg=init_cfg, **staged_settings)
        self.stem: nn.Module = nn.Identity()
        if stem_stride > 1:
            self.stem = ConvModule(
                in_channels, widths[0], 2 * stem_stride - 1, stem_stride, stem_stride - 1,
                norm_cfg=norm_cfg, act_cfg=GELU,
            )  # fmt: skip
            in_channels = widths[0]
        self.levels = nn.ModuleList()
        for level, width in enumerate(widths):
            parts = OrderedDict(
                block=build_part(
                    block, in_channels=in_channels, out_channels=width, norm_cfg=norm_cfg
                )
            )
            if level in multi_scale_levels:
                parts["multi_scale"] = build_part(multi_scale, channels=width)
            if level in frequency_levels:
                parts["frequency"] = build_part(frequency, channels=width)
            self.levels.append(nn.Sequential(parts))
            in_channels = width
        self.finish(len(widths))

    def stage_modules(self) -> list[list[nn.Module]]:
        return [[self.stem], *([level] for level in self.levels)]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        x = self.stem(images.contiguous(memory_format=torch.channels_last))
        features: list[Tensor] = []
        for level in self.levels:
            if features:
                x = F.max_pool2d(x, 2, ceil_mode=True)
            x = self.run(level, x)
            features.append(x)
        return self.chosen(features)
