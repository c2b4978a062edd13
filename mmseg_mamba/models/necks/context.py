"""A neck that gives every part of an image the context of all the others."""

from collections.abc import Sequence

from mmengine.model import BaseModule
from torch import Tensor, nn

from ...registry import register_part
from ..layers.conv_blocks import BATCH_NORM, conv_norm_relu
from ..parts import Part, build_part


@register_part
class ContextNeck(BaseModule):
    """Narrows the coarsest map to `channels`, and runs `depth` residual mixers on it.

    `mixer` takes `channels` and keeps the shape `(N, H, W, channels)`. None leaves the mixers out.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 96,
        depth: int = 2,
        mixer: Part | None = {"type": "mmseg_mamba.MambaMixer"},
        norm_cfg: Part = BATCH_NORM,
        init_cfg: Part | list[Part] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.out_channels = [*in_channels[:-1], channels]
        self.narrow = conv_norm_relu(in_channels[-1], channels, 1, 1, norm_cfg)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(channels), build_part(mixer, channels=channels))
            for _ in range(depth if mixer else 0)
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        tokens = self.narrow(features[-1]).permute(0, 2, 3, 1)
        for block in self.blocks:
            tokens = tokens + block(tokens)
        return *features[:-1], tokens.permute(0, 3, 1, 2)
