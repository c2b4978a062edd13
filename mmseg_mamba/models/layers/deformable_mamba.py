"""HybridSeg's SADM block. Maps are channels-last, `(N, H, W, channels)`."""

from typing import Any

import torch
from torch import Tensor, nn

from ...ops import deformable_sample
from ...ops.deformable.operator import POINTS
from ...registry import register_part
from ..parts import Forward, Part, build_part
from .chunked_mixer import CHUNK_ELEMENTS
from .mamba import MambaMixer

FOUR_AXES = ("rows", "columns", "diagonals", "anti_diagonals")


@register_part
class DeformableSampler(nn.Module):
    """Eq. 20-23, with offsets and masks for each of `groups` groups of channels."""

    def __init__(self, channels: int, groups: int = 8) -> None:
        super().__init__()
        if channels % groups:
            raise ValueError(f"{channels} channels don't divide into {groups} groups.")
        # One convolution gives each point's x, y and mask. Plain parameters, so that no `init_cfg`
        # for convolutions can move the offsets from zero.
        self.weight = nn.Parameter(torch.zeros(groups * POINTS * 3, channels, 3, 3))
        self.bias = nn.Parameter(torch.zeros(groups * POINTS * 3))

    def forward(self, tokens: Tensor) -> Tensor:
        features = tokens.permute(0, 3, 1, 2)
        points = torch.conv2d(features, self.weight, self.bias, padding=1)
        offsets, masks = points.unflatten(1, (-1, POINTS, 3)).split([2, 1], 3)
        return deformable_sample(features, offsets, masks.squeeze(3).sigmoid()).permute(0, 2, 3, 1)


@register_part
class DeformableMambaBlock(nn.Module):
    """Eq. 27: the input, plus a scan and a deformable sampling of its layer norm.

    The sampling is a sum of nine, so it has a learnt scale that starts at 1/9. Both parts take
    `channels`; None leaves one out.
    """

    def __init__(
        self,
        channels: int,
        mixer: Part | None = {
            "type": "mmseg_mamba.MambaMixer",
            "orders": FOUR_AXES,
            "attend": True,
        },
        sampling: Part | None = {"type": "mmseg_mamba.DeformableSampler"},
    ) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.mixer = build_part(mixer, channels=channels) if mixer else None
        self.sampling = build_part(sampling, channels=channels) if sampling else None
        if sampling:
            self.sampling_scale = nn.Parameter(torch.full((channels,), 1 / POINTS))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm(tokens)
        if self.mixer is not None:
            tokens = tokens + self.mixer(normed)
        if self.sampling is not None:
            tokens = tokens + self.sampling_scale * self.sampling(normed).contiguous()
        return tokens

    def cpu_inference_forward(self) -> Forward:
        is_stock = type(self.mixer) is MambaMixer and type(self.sampling) is DeformableSampler
        return self._forward_in_place if is_stock else self.forward

    def _forward_in_place(self, tokens: Tensor) -> Tensor:
        """Add both branches into one float32 map. The mixer must be a `ChunkedMixer` by now."""
        from ...ops.deformable import numba_sample

        mixer: Any = self.mixer
        sampler: Any = self.sampling
        with torch.autocast("cpu", enabled=False):
            out = tokens.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
            normed = self.norm(out)
            mixer(normed, out)
            points = torch.conv2d(normed.permute(0, 3, 1, 2), sampler.weight, sampler.bias, 1, 1)
            points = points.permute(0, 2, 3, 1).unflatten(3, (-1, POINTS, 3))
            for rows in points.split(max(CHUNK_ELEMENTS // points[:, 0].numel(), 1), 1):
                rows[..., 2] = rows[..., 2].contiguous().sigmoid_()
            sampled = numba_sample.forward(normed.unflatten(3, (points.shape[3], -1)), points)
            return out.addcmul_(sampled.flatten(3), self.sampling_scale)
