from collections.abc import Sequence
from typing import Any

from mmcv.cnn import ConvModule
from torch import Tensor

from ...registry import register_part
from ..layers.conv_blocks import BATCH_NORM
from ..parts import Part
from .base import PixelHead


@register_part
class LDMHead(PixelHead):
    """One 3x3 convolution, then the classifier."""

    def __init__(
        self,
        norm_cfg: Part = BATCH_NORM,
        dropout_ratio: float = 0.0,
        **head_settings: Any,
    ) -> None:
        super().__init__(norm_cfg=norm_cfg, dropout_ratio=dropout_ratio, **head_settings)
        self.conv = ConvModule(self.in_channels, self.channels, 3, padding=1, norm_cfg=norm_cfg)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.cls_seg(self.conv(self._transform_inputs(inputs)))
