"""The U-Net decoder of HyMambaNet and of the MobileNetV2 network."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ...registry import register_part
from ..layers.conv_blocks import BATCH_NORM
from ..parts import Part, build_part, resize_like
from .base import PyramidHead


@register_part
class UNetHead(PyramidHead):
    """A U-Net decoder over maps listed from fine to coarse; its logits have the finest one's size.

    Each step narrows the coarser map to the skip's width, upsamples it, and runs `block` on both.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        block: Part = {"type": "mmseg_mamba.PlainUNetBlock"},
        norm_cfg: Part = BATCH_NORM,
        **head_settings: Any,
    ) -> None:
        super().__init__(in_channels, channels=None, norm_cfg=norm_cfg, **head_settings)
        widths = list(reversed(in_channels))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for coarse, fine in pairwise(widths))
        self.blocks = nn.ModuleList(
            build_part(block, in_channels=2 * width, out_channels=width, norm_cfg=norm_cfg)
            for width in widths[1:]
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        x, *skips = reversed(self._transform_inputs(inputs))
        for narrow, block, skip in zip(self.narrow, self.blocks, skips, strict=True):
            upsampled = resize_like(narrow(x), skip, self.align_corners)
            x = block(torch.cat([skip, upsampled], 1))
        return self.cls_seg(x)


@register_part
class HyMambaHead(UNetHead):
    """`UNetHead` with HyMambaNet's widths and block."""

    def __init__(
        self,
        in_channels: Sequence[int] = (16, 32, 64, 128, 672),
        block: Part = {"type": "mmseg_mamba.EnhancedVGGBlock"},
        **head_settings: Any,
    ) -> None:
        super().__init__(in_channels, block, **head_settings)
