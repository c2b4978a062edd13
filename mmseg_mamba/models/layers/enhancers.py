"""HyMambaNet's three enhancers. Each keeps its input's shape, `(N, channels, H, W)`."""

from collections.abc import Sequence

import torch
from mmcv.cnn import DepthwiseSeparableConvModule
from torch import Tensor, nn

from ...registry import register_part
from ..parts import Forward, Part
from .conv_blocks import BATCH_NORM, GELU, ChannelAttention


@register_part
class SkipEnhancer(nn.Module):
    """SCE, Eq. 4-5: refine a skip, attend over space and channels, and blend it with itself."""

    def __init__(self, channels: int, norm_cfg: Part = BATCH_NORM, reduction: int = 8) -> None:
        super().__init__()
        self.refine = DepthwiseSeparableConvModule(
            channels, channels, 3, padding=1, norm_cfg=norm_cfg, act_cfg=GELU,
            dw_norm_cfg=None, dw_act_cfg=None,
        )  # fmt: skip
        reduced = max(channels // reduction, 1)
        self.spatial = nn.Sequential(
            nn.Conv2d(channels, reduced, 1), nn.Conv2d(reduced, 1, 7, padding=3), nn.Sigmoid()
        )
        self.attention = ChannelAttention(channels, reduction)
        self.alpha_logit = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        refined = self.refine(x)
        attended = refined * self.spatial(refined)
        alpha = self.alpha_logit.sigmoid().to(attended.dtype)
        return torch.addcmul((1 - alpha) * x, attended, alpha * self.attention.scales(attended))

    def cpu_inference_forward(self) -> Forward:
        alpha = self.alpha_logit.sigmoid().item()
        attended_sum = self.attention.fused_sum((1 - alpha, alpha))

        def forward(x: Tensor) -> Tensor:
            refined = self.refine(x)
            return attended_sum(x, refined, self.spatial(refined))

        return forward


@register_part
class MultiScaleEnhancer(nn.Module):
    """MSE, Eq. 9-10: a softmax-weighted sum of dilated convolutions, plus the input."""

    def __init__(
        self, channels: int, dilations: Sequence[int] = (1, 2, 4, 8), groups: int = 4
    ) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, padding=rate, dilation=rate, groups=groups, bias=False)
            for rate in dilations
        )
        self.scale_logits = nn.Parameter(torch.zeros(len(dilations)))

    def forward(self, x: Tensor) -> Tensor:
        out, shares = x, self.scale_logits.softmax(0).to(x.dtype)
        for share, branch in zip(shares, self.branches, strict=True):
            out = torch.addcmul(out, branch(x), share)
        return out


@register_part
class FrequencyEnhancer(nn.Module):
    """WFE, Eq. 11-13: a low-frequency branch, plus a gated high-frequency one."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.low = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
        self.high = nn.Conv2d(channels, channels, 1)
        self.gate = nn.Conv2d(2 * channels, channels, 1)
        # A random filter is as likely to be high-pass as low-pass, so start from a blur.
        binomial = torch.tensor([0.25, 0.5, 0.25])
        with torch.no_grad():
            self.low.weight.copy_(binomial.outer(binomial))

    def forward(self, x: Tensor) -> Tensor:
        low, high = self.low(x), self.high(x)
        return torch.addcmul(low, self.gate(torch.cat([low, high], 1)).sigmoid(), high)
