"""What lies between HyMambaNet's encoder and decoder."""

from collections.abc import Sequence

from mmengine.model import BaseModule
from torch import Tensor, nn

from ...registry import register_part
from ..layers.conv_blocks import BATCH_NORM
from ..parts import Part, build_part


@register_part
class HyMambaNeck(BaseModule):
    """Passes the deepest map through `fusion` and the others through `skip`. Shapes don't change.

    Both parts take `channels`, and `skip` also `norm_cfg`; None leaves a part out.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (16, 32, 64, 128, 672),
        skip: Part | None = {"type": "mmseg_mamba.SkipEnhancer"},
        fusion: Part | None = {"type": "mmseg_mamba.MambaFusion"},
        norm_cfg: Part = BATCH_NORM,
        init_cfg: Part | list[Part] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.out_channels = list(in_channels)
        self.skips = nn.ModuleList(
            build_part(skip, channels=channels, norm_cfg=norm_cfg) for channels in in_channels[:-1]
        )
        self.fusion = build_part(fusion, channels=in_channels[-1])

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        parts = (*self.skips, self.fusion)
        return tuple(part(level) for part, level in zip(parts, features, strict=True))
