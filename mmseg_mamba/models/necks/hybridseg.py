"""HybridSeg's multi-scale feature fusion."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...registry import register_part
from ..parts import Part, resize_like


def _pooled(x: Tensor, largest: Sequence[int]) -> Tensor:
    """Averaged in the smallest whole blocks that make it no larger than `largest`."""
    block = [(side + most - 1) // most for side, most in zip(x.shape[2:], largest, strict=True)]
    return x if block == [1, 1] else F.avg_pool2d(x, block, ceil_mode=True)


def _tokens(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).flatten(1, 2)[:, None]


@register_part
class CrossScaleFusion(BaseModule):
    """MSFF, Eq. 28-36: on the deepest level's grid, each level attends to each other one.

    Returns the fused maps and then the inputs, which the consistency loss compares.

    Args:
        key_size: Keys and values are pooled to at most this on a side, to keep the cost linear.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (64, 128, 256, 512),
        channels: int = 256,
        key_size: int = 32,
        init_cfg: Part | list[Part] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.out_channels = list(in_channels)  # of the fused maps, which are all that a head reads
        self.key_size, levels = key_size, len(in_channels)
        self.queries, self.keys, self.values = (
            nn.ModuleList(nn.Linear(width, channels) for width in in_channels) for _ in range(3)
        )
        self.back = nn.ModuleList(nn.Linear(channels, width) for width in in_channels)
        self.beta = nn.Parameter(torch.full((levels, levels - 1), 1 / (levels - 1)))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        grid = features[-1].shape[2:]
        aligned = [resize_like(_pooled(level, grid), features[-1]) for level in features]
        few = [_tokens(_pooled(level, [self.key_size] * 2)) for level in aligned]
        sources = [
            (key(tokens), value(tokens))
            for key, value, tokens in zip(self.keys, self.values, few, strict=True)
        ]
        fused = []
        for i, level in enumerate(features):
            query, others = self.queries[i](_tokens(aligned[i])), sources[:i] + sources[i + 1 :]
            gathered = sum(
                beta * F.scaled_dot_product_attention(query, *source)
                for beta, source in zip(self.beta[i], others, strict=True)
            )
            update = self.back[i](gathered)[:, 0].unflatten(1, grid).permute(0, 3, 1, 2)
            fused.append(level + resize_like(update, level))
        return *fused, *features
