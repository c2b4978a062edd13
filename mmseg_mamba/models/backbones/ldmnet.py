"""LDMNet's dual-branch backbone, and the DDRNet trunk that the paper compares it with."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.backbones import DDRNet
from mmseg.models.utils import BasicBlock, Bottleneck
from torch import Tensor, nn

from ...registry import register_part
from ...utils.errors import InputError
from ..layers.conv_blocks import BATCH_NORM
from ..parts import Part, resize_like
from .staged import StagedBackbone


def _stage(
    block: type[nn.Module], widths: tuple[int, int], stride: int, depth: int, norm_cfg: Part
) -> nn.Sequential:
    """Residual blocks from one width to another, ending in a ReLU."""
    blocks = []
    for width in [widths[0], *[widths[1]] * (depth - 1)]:
        shortcut = None
        if (width, stride) != (widths[1], 1):
            shortcut = ConvModule(width, widths[1], 1, stride, norm_cfg=norm_cfg, act_cfg=None)
        inner = widths[1] // (2 if block is Bottleneck else 1)
        relu = {"type": "ReLU", "inplace": True}
        blocks.append(block(width, inner, stride, shortcut, norm_cfg=norm_cfg, act_cfg_out=relu))
        stride = 1
    return nn.Sequential(*blocks)


def _cross_stage(widths: Sequence[int], stride: int, norm_cfg: Part) -> nn.Sequential:
    """A branch of Table 1: 3x3 convolutions, the last dilated if they stride, then a 1x1."""
    *wide, last = pairwise(widths)
    rates = [1] * (len(wide) - 1) + [stride]
    return nn.Sequential(
        *(
            ConvModule(*pair, 3, stride, rate, rate, norm_cfg=norm_cfg)
            for pair, rate in zip(wide, rates, strict=True)
        ),
        ConvModule(*last, 1, norm_cfg=norm_cfg, act_cfg=None),
    )


@register_part
class LDMBackbone(StagedBackbone):
    """A high-resolution branch at 1/8 and a low one down to 1/128, joined as in Eq. 1.

    Returns high 3, high 5, low 5 (1/64) and low 6 (1/128), of 2, 4, 16 and 16 times `channels`.

    Args:
        cross_divisor: Narrows the inside of the cross-stage branches; 1 is Table 1 as written.
            None leaves the four branches out.
        depth: Residual blocks in each of stages 1 to 4.
        branch_depth: In stages 3 and 4, where there are two branches, if not `depth`.
        deep_depth: Residual blocks in the low branch's stage 5.
        with_quarter: Return first the map at 1/4, of `channels`, for a head to find edges in.
        first_conv: The `conv_cfg` of the convolution that reads the image.
    """

    def __init__(
        self,
        in_channels: int = 3,
        channels: int = 32,
        cross_divisor: int | None = 8,
        depth: int = 2,
        deep_depth: int = 2,
        norm_cfg: Part = BATCH_NORM,
        init_cfg: Part | list[Part] | None = None,
        with_quarter: bool = False,
        first_conv: Part | None = None,
        branch_depth: int | None = None,
        **staged_settings: Any,
    ) -> None:
        super().__init__(init_cfg=init_cfg, **staged_settings)
        c, self.with_quarter = channels, with_quarter
        self.stem = nn.Sequential(
            ConvModule(in_channels, c, 3, 2, 1, conv_cfg=first_conv, norm_cfg=norm_cfg),
            ConvModule(c, c, 3, 2, 1, norm_cfg=norm_cfg),
            _stage(BasicBlock, (c, c), 1, depth, norm_cfg),
            _stage(BasicBlock, (c, 2 * c), 2, depth, norm_cfg),
        )
        depth = branch_depth or depth
        self.high3 = _stage(BasicBlock, (2 * c, 2 * c), 1, depth, norm_cfg)
        self.high4 = _stage(BasicBlock, (2 * c, 2 * c), 1, depth, norm_cfg)
        self.high5 = _stage(Bottleneck, (2 * c, 4 * c), 1, 1, norm_cfg)
        self.low3 = _stage(BasicBlock, (2 * c, 4 * c), 2, depth, norm_cfg)
        self.low4 = _stage(BasicBlock, (4 * c, 8 * c), 2, depth, norm_cfg)
        self.low5 = _stage(BasicBlock, (8 * c, 16 * c), 2, deep_depth, norm_cfg)
        self.low6 = _stage(Bottleneck, (16 * c, 16 * c), 2, 1, norm_cfg)
        self.low4_to_high4 = ConvModule(8 * c, 2 * c, 1, norm_cfg=norm_cfg, act_cfg=None)
        branches = {
            "high3_to_low4": (2, (8, 16), 8, 2),
            "high4_to_low5": (2, (8, 16, 32), 16, 2),
            "low3_to_low5": (4, (16, 32), 16, 2),
            "high3_to_high5": (2, (8,), 4, 1),
        }
        self.cross = nn.ModuleDict()
        for name, (first, inner, last, stride) in branches.items() if cross_divisor else ():
            widths = [first * c, *(times * c // (cross_divisor or 1) for times in inner), last * c]
            self.cross[name] = _cross_stage(widths, stride, norm_cfg)
        self.finish(4 + with_quarter)

    def stage_modules(self) -> list[list[nn.Module]]:
        """Numbered as in the paper, so that 2 is all before the branches part."""

        def ending_in(stage: int) -> list[nn.Module]:
            parts = [*self.named_children(), *self.cross.items()]
            return [part for name, part in parts if name.endswith(str(stage))]

        *convolutions, first, second = self.stem
        return [convolutions, [first], [second], *map(ending_in, range(3, 7))]

    def _crossed(self, target: Tensor, **sources: Tensor) -> Tensor:
        for name, source in sources.items():
            if name in self.cross:
                target = target + self.run(self.cross[name], source)
        return target

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        *to_quarter, to_eighth = self.stem
        quarter = images.contiguous(memory_format=torch.channels_last)
        run = self.run
        for layer in to_quarter:
            quarter = run(layer, quarter)
        x = run(to_eighth, quarter)
        high3, low3 = run(self.high3, x), run(self.low3, x)
        low4 = self._crossed(run(self.low4, low3), high3_to_low4=high3)
        high4 = run(self.high4, high3) + resize_like(self.low4_to_high4(low4), high3)
        low5 = self._crossed(run(self.low5, low4), high4_to_low5=high4, low3_to_low5=low3)
        high5 = self._crossed(run(self.high5, high4), high3_to_high5=high3)
        maps = high3, high5, low5, run(self.low6, low5)
        return self.chosen((quarter, *maps) if self.with_quarter else maps)


@register_part
class DDRNetTrunk(StagedBackbone, DDRNet):
    """MMSeg's DDRNet short of its pooling pyramid, returning its branches apart.

    They are at 1/8, 1/8, 1/32 and 1/64, of 2, 4, 8 and 16 times `channels`.
    """

    def __init__(self, **ddrnet_settings: Any) -> None:
        super().__init__(**ddrnet_settings)
        # MMSeg gives `norm_cfg` to only some of the layers.
        if self.norm_cfg["type"] != "BN" or not self.norm_cfg.get("requires_grad", True):
            raise InputError("DDRNetTrunk takes no norm_cfg. For SyncBN, set sync_bn='torch'.")
        del self.spp
        self.finish(4)

    def stage_modules(self) -> list[list[nn.Module]]:
        exchanges: Any = [self.down_1, self.compression_1], [self.down_2, self.compression_2], []
        branches = zip(
            self.spatial_branch_layers, self.context_branch_layers, exchanges, strict=True
        )
        return [[self.stem], *([high, low, *between] for high, low, between in branches)]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        high = low = self.stem(images.contiguous(memory_format=torch.channels_last))
        stages = []
        exchanges = (self.down_1, self.compression_1), (self.down_2, self.compression_2)
        for stage, (down, up) in enumerate(exchanges):
            high = self.run(self.spatial_branch_layers[stage], high)
            low = self.run(self.context_branch_layers[stage], low)
            high, low = high + resize_like(up(F.relu(low)), high), low + down(F.relu(high))
            high, low = F.relu(high), F.relu(low)
            stages.append(high)
        last_high, last_low = (
            self.spatial_branch_layers[2](high),
            self.context_branch_layers[2](low),
        )
        return self.chosen((stages[0], last_high, low, last_low))
