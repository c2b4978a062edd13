"""LDMNet's Mamba Fusion Block."""

from collections.abc import Sequence

from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...registry import register_part
from ..layers.conv_blocks import BATCH_NORM
from ..parts import Part, build_part, resize_like


@register_part
class LDMNeck(BaseModule):
    """Merges context maps into a detail map one by one, then scans them all.

    Its last inputs are the detail map and the context maps, from fine to coarse, with
    `in_channels`. The result takes their place; earlier inputs pass through, for auxiliary heads.

    Args:
        merge: Takes `channels` and `norm_cfg`, and is called with the two maps. None adds them.
        scan: Takes `channels`, and is called with the maps from coarse to fine. None leaves it out.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (128, 512, 512),
        merge: Part | None = {"type": "mmseg_mamba.RecombineAttention"},
        scan: Part | None = {"type": "mmseg_mamba.FeatureFusionMamba"},
        norm_cfg: Part = BATCH_NORM,
        init_cfg: Part | list[Part] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        channels, *contexts = in_channels
        self.narrow = nn.ModuleList(
            ConvModule(width, channels, 1, norm_cfg=norm_cfg, act_cfg=None) for width in contexts
        )
        self.merges = nn.ModuleList(
            build_part(merge, channels=channels, norm_cfg=norm_cfg) for _ in contexts if merge
        )
        self.scan = build_part(scan, channels=channels) if scan else None

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        *earlier, fused = features[: -len(self.narrow)]
        contexts = []
        for index, narrow in enumerate(self.narrow):
            contexts.append(narrow(features[len(earlier) + 1 + index]))
            upsampled = resize_like(contexts[-1], fused)
            fused = self.merges[index](fused, upsampled) if self.merges else fused + upsampled
        return *earlier, fused if self.scan is None else self.scan([*reversed(contexts), fused])
