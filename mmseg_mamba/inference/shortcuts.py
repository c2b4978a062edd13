"""Quicker `forward`s for trained blocks on a CPU, where each call and pass over a map counts.

Each function takes a block whose weights are final, and returns what to run in its place.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..models.backbones import SADMEncoder
from ..models.decode_heads import HyMambaHead, UNetHead
from ..models.layers.conv_blocks import EnhancedVGGBlock, PlainUNetBlock
from ..models.layers.deformable_mamba import DeformableMambaBlock, DeformableSampler
from ..models.layers.enhancers import FrequencyEnhancer, MultiScaleEnhancer, SkipEnhancer
from ..models.layers.mamba import MambaMixer
from ..models.layers.mamba_fusion import MambaFusion
from ..ops.channel_attention import attended_sum
from ..ops.enlarged_join import enlarged_join
from ..ops.spatial_gate import spatial_gate
from .banded import BandedMixer, deformable_mamba, with_shared_scratch
from .fused_conv import FusedConvolution

Forward = Callable[[Tensor], Tensor]


def take_shortcuts(network: nn.Module) -> None:
    """In place, after `pack_convolutions`."""
    block: Any
    for block in reversed(list(network.modules())):  # parts first
        if type(block) in (UNetHead, HyMambaHead):
            block.join = partial(enlarged_join, align_corners=block.align_corners)
        elif type(block) in _SHORTCUTS:
            block.forward = _SHORTCUTS[type(block)](block)


def _in_turn(*parts: nn.Module) -> Forward:
    steps = [part.forward for part in parts if type(part) is not nn.Identity]

    def forward(x: Tensor) -> Tensor:
        for step in steps:
            x = step(x)
        return x

    return forward


def _attention_layers(block: Any) -> tuple[np.ndarray, ...]:
    linear = (layer for layer in block.attention.gate if isinstance(layer, nn.Linear))
    return tuple(np.column_stack([each.weight, each.bias]) for each in linear)


def _vgg(block: Any) -> Forward:
    match, convs, layers = block.match.forward, block.convs.forward, _attention_layers(block)
    return lambda x: attended_sum(match(x), convs(x), None, layers, (1.0, 1.0))


def _skip(block: Any) -> Forward:
    refine = _in_turn(block.refine.depthwise_conv, block.refine.pointwise_conv)
    reduce, wide = block.spatial[0].forward, block.spatial[1]
    kernel = np.ascontiguousarray(wide.weight[0]), wide.bias.item()
    alpha, layers = block.alpha_logit.sigmoid().item(), _attention_layers(block)

    def forward(x: Tensor) -> Tensor:
        refined = refine(x)
        gates = spatial_gate(reduce(refined), *kernel)
        return attended_sum(x, refined, gates, layers, (1 - alpha, alpha))

    return forward


def _multi_scale(block: Any) -> Forward:
    branches = [conv.forward for conv in block.branches]
    if not isinstance(branches[0], FusedConvolution):
        return block.forward
    for conv, share in zip(block.branches, block.scale_logits.softmax(0), strict=True):
        conv.forward.weight = (conv.weight * share).to(conv.forward.weight.dtype)

    def forward(x: Tensor) -> Tensor:
        out = x
        for branch in branches:
            out = branch.plus(x, out)
        return out

    return forward


def _frequency(block: Any) -> Forward:
    low_of, high_of, gate_of = block.low.forward, block.high.forward, block.gate.forward
    if not (isinstance(gate_of, FusedConvolution) and gate_of.take(nn.Sigmoid())):
        return block.forward

    def forward(x: Tensor) -> Tensor:
        low, high = low_of(x), high_of(x)
        return low.addcmul_(gate_of(torch.cat([low, high], 1)), high)

    return forward


def _in_float32(block: Any) -> Forward:
    """On the few tokens of a bottleneck, casting costs more than half precision saves."""
    plain = block.forward

    def forward(x: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return plain(x.float())

    return forward


def _deformable_mamba(block: Any) -> Forward:
    is_stock = type(block.mixer) is MambaMixer and type(block.sampling) is DeformableSampler
    return partial(deformable_mamba, block) if is_stock else block.forward


_SHORTCUTS: dict[type, Callable[[Any], Forward]] = {
    nn.Sequential: lambda block: _in_turn(*block),
    PlainUNetBlock: lambda block: _in_turn(*block),
    EnhancedVGGBlock: _vgg,
    SkipEnhancer: _skip,
    MultiScaleEnhancer: _multi_scale,
    FrequencyEnhancer: _frequency,
    MambaMixer: BandedMixer,
    MambaFusion: _in_float32,
    DeformableMambaBlock: _deformable_mamba,
    SADMEncoder: lambda block: partial(with_shared_scratch, block.forward),
}
