"""HyMambaNet's bottleneck."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.dispatch import is_exporting
from ...registry import register_part
from ..parts import Part, build_part


def _bin_means(size: int, bins: int, like: Tensor) -> Tensor:
    """The `(bins, size)` matrix of adaptive average pooling along one axis."""
    position = torch.arange(size, device=like.device)
    index = torch.arange(bins, device=like.device)[:, None]
    inside = ((position + 1) * bins > index * size) & (position * bins < (index + 1) * size)
    return (inside / inside.sum(1, keepdim=True)).to(like.dtype)


def pool_to_bins(tokens: Tensor, bins: int) -> Tensor:
    """Adaptive average pooling of `(N, H, W, C)`.

    Off the CPU as two products, because torch's own has no deterministic gradient on CUDA, and on
    MPS and in ONNX takes only sizes that the bins divide.
    """
    if tokens.is_cpu and not is_exporting():
        return F.adaptive_avg_pool2d(tokens.permute(0, 3, 1, 2), bins).permute(0, 2, 3, 1)
    _, height, width, _ = tokens.shape
    rows = (_bin_means(height, bins, tokens) @ tokens.flatten(2)).unflatten(2, (width, -1))
    return _bin_means(width, bins, tokens) @ rows


@register_part
class MambaFusion(nn.Module):
    """Eq. 8: a Mamba branch, a pooling pyramid and a learnt share of the input, `(N, C, H, W)`.

    `mixer` is any part that takes `channels` and maps `(N, H, W, channels)` to the same shape.
    """

    def __init__(
        self,
        channels: int,
        mixer: Part = {"type": "mmseg_mamba.MambaMixer"},
        depth: int = 2,
        bins: Sequence[int] = (1, 2, 3, 6),
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(channels), build_part(mixer, channels=channels))
            for _ in range(depth)
        )
        self.bins = tuple(bins)
        share = channels // len(bins)
        # A layer norm, since a batch of one leaves a single value in the one-bin branch.
        self.pooled = nn.ModuleList(
            nn.Sequential(nn.Linear(channels, share), nn.LayerNorm(share), nn.GELU()) for _ in bins
        )
        self.merge = nn.Conv2d(share * len(bins), channels, 1)
        self.residual_weight = nn.Parameter(torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.permute(0, 2, 3, 1)
        mixed = tokens
        for block in self.blocks:
            mixed = mixed + block(mixed)
        pyramid = [
            F.interpolate(
                branch(pool_to_bins(tokens, bins)).permute(0, 3, 1, 2), x.shape[2:], mode="bilinear"
            )
            for bins, branch in zip(self.bins, self.pooled, strict=True)
        ]
        # F_mamba is what the blocks added, so that lambda alone weighs the input.
        mamba = (mixed - tokens).permute(0, 3, 1, 2)
        return mamba + self.merge(torch.cat(pyramid, 1)) + self.residual_weight * x
