"""HybridSeg's structure-aware preprocessing."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...registry import register_part
from ..layers.conv_blocks import mean_over
from ..parts import Part, build_part


def gaussian_blur(images: Tensor, sigma: int) -> Tensor:
    """Cut off at two deviations, with the border repeated outwards."""
    radius, bands = 2 * sigma, images.shape[1]
    taps = torch.arange(-radius, radius + 1, device=images.device) / sigma
    weights = (-0.5 * taps**2).softmax(0).expand(bands, 1, 1, -1)
    padded = F.pad(images.float(), [radius] * 4, mode="replicate")
    # oneDNN never returns from preparing so wide a depthwise convolution in bfloat16.
    with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
        return F.conv2d(F.conv2d(padded, weights, groups=bands), weights.mT, groups=bands)


@register_part
class StructureAwarePreprocessing(nn.Module):
    """SAP, Eq. 6-11: adds gated learnt filters and unsharp masks to `(N, channels, H, W)`."""

    def __init__(self, channels: int, scales: Sequence[int] = (3, 5, 7)) -> None:
        super().__init__()
        self.scales = tuple(scales)
        self.filters = nn.ModuleList(
            nn.Conv2d(channels, channels, k, padding=k // 2) for k in scales
        )
        self.filter_gates = nn.ModuleList(nn.Linear(channels, channels) for _ in scales)
        self.detail_gates = nn.ModuleList(nn.Linear(channels, channels) for _ in scales)
        self.alpha = nn.Parameter(torch.tensor(0.5))

    def forward(self, images: Tensor) -> Tensor:
        images = images.contiguous(memory_format=torch.channels_last)
        structures = [conv(images) for conv in self.filters]
        structures += [images - gaussian_blur(images, scale) for scale in self.scales]
        out = images
        for structure, gate in zip(
            structures, [*self.filter_gates, *self.detail_gates], strict=True
        ):
            weights = self.alpha * gate(mean_over(structure, (2, 3))).sigmoid()
            out = out + weights[..., None, None] * structure
        return out


@register_part
class PreprocessedBackbone(BaseModule):
    """Any `backbone` that takes `in_channels`, behind a learnt `preprocessing` (None for none).

    Other settings, such as `with_cp`, are the inner backbone's. The preprocessing is frozen with
    its stem.
    """

    def __init__(
        self,
        backbone: Part,
        in_channels: int = 3,
        preprocessing: Part | None = {"type": "mmseg_mamba.StructureAwarePreprocessing"},
        init_cfg: Part | list[Part] | None = None,
        **backbone_settings: Any,
    ) -> None:
        super().__init__(init_cfg)
        self.preprocessing = build_part(preprocessing, channels=in_channels)
        self.backbone = build_part(backbone, in_channels=in_channels, **backbone_settings)
        if getattr(self.backbone, "frozen_stages", -1) >= 0:
            self.preprocessing.requires_grad_(False)

    def forward(self, images: Tensor) -> Sequence[Tensor]:
        return self.backbone(self.preprocessing(images))
