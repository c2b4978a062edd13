"""HybridSeg's encoder."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from ...registry import register_part
from ..layers.chunked_mixer import with_shared_scratch
from ..layers.conv_blocks import BATCH_NORM, GELU
from ..parts import Forward, Part, build_part
from .staged import StagedBackbone


@register_part
class SADMEncoder(StagedBackbone):
    """Stages of a 3x3 convolution, `block`s and a layer norm, at `stem_stride` x 1, 2, 4, ...

    `block` takes `channels` and keeps the shape `(N, H, W, channels)`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        widths: Sequence[int] = (64, 128, 256, 512),
        depths: Sequence[int] = (1, 2, 4, 8),
        stem_stride: int = 1,
        block: Part = {"type": "mmseg_mamba.DeformableMambaBlock"},
        norm_cfg: Part = BATCH_NORM,
        init_cfg: Part | list[Part] | None = None,
        **staged_settings: Any,
    ) -> None:
        super().__init__(init_cfg=init_cfg, **staged_settings)
        if stem_stride not in (1, 2, 4):
            raise ValueError(f"stem_stride must be 1, 2 or 4, not {stem_stride}.")
        self.entries, self.stages = nn.ModuleList(), nn.ModuleList()
        for width, depth in zip(widths, depths, strict=True):
            strides = [2] if self.stages else [2, 2] if stem_stride == 4 else [stem_stride]
            entry = nn.Sequential()
            for index, stride in enumerate(strides, 1):
                out = width * index // len(strides)
                entry.append(
                    ConvModule(in_channels, out, 3, stride, 1, norm_cfg=norm_cfg, act_cfg=GELU)
                )
                in_channels = out
            self.entries.append(entry)
            blocks = (build_part(block, channels=width) for _ in range(depth))
            self.stages.append(nn.Sequential(*blocks, nn.LayerNorm(width)))
        self.finish(len(widths))

    def stage_modules(self) -> list[list[nn.Module]]:
        return [[self.entries[0]], *map(list, zip(self.entries, self.stages, strict=True))]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        x, features = images.contiguous(memory_format=torch.channels_last), []
        for entry, stage in zip(self.entries, self.stages, strict=True):
            x = self.run(stage, entry(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            features.append(x)
        return self.chosen(features)

    def cpu_inference_forward(self) -> Forward:
        return partial(with_shared_scratch, self.forward)
