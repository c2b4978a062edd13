"""Self-attention in the place of a Mamba mixer, to compare the two."""

import torch.nn.functional as F
from torch import Tensor, nn

from ...registry import register_part


@register_part
class AttentionMixer(nn.Module):
    """Self-attention over all of a `(N, H, W, channels)` map; its time is quadratic in the area.

    A depthwise 3x3 convolution in front tells the tokens about their neighbours.
    """

    def __init__(self, channels: int, head_channels: int = 32) -> None:
        super().__init__()
        if channels % head_channels:
            raise ValueError(f"{channels} channels don't divide into heads of {head_channels}.")
        self.head_channels = head_channels
        self.conv = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
        self.in_proj = nn.Linear(channels, 3 * channels)
        self.out_proj = nn.Linear(channels, channels)

    def forward(self, tokens: Tensor) -> Tensor:
        placed = tokens + self.conv(tokens.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        projected = self.in_proj(placed.flatten(1, 2)).unflatten(2, (3, -1, self.head_channels))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(queries, keys, values)
        return self.out_proj(attended.transpose(1, 2).reshape(tokens.shape))
