"""The decoder of the `auto` networks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from ...registry import register_part
from ..layers.conv_blocks import BATCH_NORM, conv_norm_relu
from ..parts import Part, resize_like
from .base import PyramidHead


@register_part
class SlimUNetHead(PyramidHead):
    """A U-Net decoder with one convolution a level, whose widths don't depend on the encoder's.

    The finest level has `channels`, and each coarser one twice as many. The second finest level
    predicts the classes, so the narrow finest one need only correct their edges.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 16,
        norm_cfg: Part = BATCH_NORM,
        init_cfg: Part | list[Part] | None = None,  # MMSeg's would start the classifier near zero
        **head_settings: Any,
    ) -> None:
        super().__init__(
            in_channels, channels=channels, norm_cfg=norm_cfg, init_cfg=init_cfg, **head_settings
        )
        *skips, deepest = in_channels
        widths = [channels * 2**level for level in range(len(skips))] + [deepest]
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.blocks = nn.ModuleList(
            conv_norm_relu(skip + width, width, 3, 1, norm_cfg)
            for skip, width in zip(skips, widths, strict=False)
        )
        self.coarse_seg = nn.Conv2d(widths[1], self.out_channels, 1)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        *skips, x = self._transform_inputs(inputs)
        for skip, narrow, block in reversed(
            list(zip(skips, self.narrow, self.blocks, strict=True))
        ):
            coarser, upsampled = x, resize_like(narrow(x), skip, self.align_corners)
            x = block(torch.cat([upsampled, skip], 1))
        coarse_logits = resize_like(self.coarse_seg(coarser), x, self.align_corners)
        return self.with_subpixels(coarse_logits + BaseDecodeHead.cls_seg(self, x), x)
