from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..layers.conv_blocks import BATCH_NORM
from ..parts import Part
from .base import PixelHead


@MODELS.register_module()
class LDMHead(PixelHead):
    """One 3x3 convolution, then the classifier.

    Args:
        subpixels: Above 1, each cell also predicts a correction for this many parts of each of its
            sides, which places edges more finely for almost no work.
    """

    def __init__(
        self,
        subpixels: int = 1,
        norm_cfg: Part = BATCH_NORM,
        dropout_ratio: float = 0.0,
        **head_settings: Any,
    ) -> None:
        super().__init__(norm_cfg=norm_cfg, dropout_ratio=dropout_ratio, **head_settings)
        self.conv = ConvModule(self.in_channels, self.channels, 3, padding=1, norm_cfg=norm_cfg)
        self.subpixels = subpixels
        if subpixels > 1:
            self.correction = nn.Conv2d(self.channels, self.out_channels * subpixels**2, 1)
            for parameter in self.correction.parameters():
                nn.init.zeros_(parameter)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        features = self.conv(self._transform_inputs(inputs))
        logits = self.cls_seg(features)
        if self.subpixels == 1:
            return logits
        smooth = F.interpolate(logits, scale_factor=self.subpixels, mode="bilinear")
        return smooth + F.pixel_shuffle(self.correction(features), self.subpixels)
