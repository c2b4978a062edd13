"""Quicker `forward`s for trained blocks on a CPU, where passes over a map cost more than sums."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..models.backbones import SADMEncoder
from ..models.decode_heads import HyMambaHead, UNetHead
from ..models.layers.conv_blocks import ChannelAttention, EnhancedVGGBlock
from ..models.layers.deformable_mamba import DeformableMambaBlock, DeformableSampler
from ..models.layers.enhancers import FrequencyEnhancer, MultiScaleEnhancer, SkipEnhancer
from ..models.layers.mamba import MambaMixer
from ..models.layers.mamba_fusion import MambaFusion
from .fused_conv import FusedConvolution

Forward = Callable[[Tensor], Tensor]


def take_shortcuts(network: nn.Module) -> None:
    """In place, once the weights are final."""
    from ..ops.enlarged_join import enlarged_join
    from .banded import deformable_mamba, with_shared_scratch

    block: Any
    for block in network.modules():
        if type(block) is EnhancedVGGBlock:
            block.forward = partial(_vgg, block, _summed(block.attention, 1.0, 1.0))
        elif type(block) is SkipEnhancer:
            alpha = block.alpha_logit.sigmoid().item()
            block.forward = partial(_skip, block, _summed(block.attention, 1 - alpha, alpha))
        elif type(block) is MultiScaleEnhancer and _fused(block.branches[0]):
            branches = [branch.forward for branch in block.branches]
            for conv, branch, share in zip(
                block.branches, branches, block.scale_logits.softmax(0), strict=True
            ):
                branch.weight = (conv.weight * share).to(branch.weight.dtype)
            block.forward = partial(_multi_scale, branches)
        elif type(block) is FrequencyEnhancer and _fused(block.gate):
            block.gate.forward.take(nn.Sigmoid())
            block.forward = partial(
                _frequency, block.low.forward, block.high.forward, block.gate.forward
            )
        elif type(block) is MambaFusion:
            block.forward = partial(_in_float32, block.forward)
        elif type(block) is DeformableMambaBlock and _has_stock_parts(block):
            block.forward = partial(deformable_mamba, block)
        elif type(block) is SADMEncoder:
            block.forward = partial(with_shared_scratch, block.forward)
        elif type(block) in (UNetHead, HyMambaHead):
            block.join = partial(enlarged_join, align_corners=block.align_corners)


def _has_stock_parts(block: DeformableMambaBlock) -> bool:
    return type(block.mixer) is MambaMixer and type(block.sampling) is DeformableSampler


def _fused(conv: nn.Module) -> bool:
    return isinstance(conv.forward, FusedConvolution)


def _summed(attention: ChannelAttention, *shares: float) -> Callable[..., Tensor]:
    from ..ops.channel_attention import attended_sum

    linear = (layer for layer in attention.gate if isinstance(layer, nn.Linear))
    layers = tuple(np.column_stack([each.weight, each.bias]) for each in linear)
    return partial(attended_sum, layers=layers, shares=shares)  # type: ignore[arg-type]


def _vgg(block: EnhancedVGGBlock, summed: Callable[..., Tensor], x: Tensor) -> Tensor:
    return summed(block.match(x), block.convs(x), None)


def _skip(block: SkipEnhancer, summed: Callable[..., Tensor], x: Tensor) -> Tensor:
    refined = block.refine(x)
    return summed(x, refined, block.spatial(refined))


def _multi_scale(weighted_branches: Sequence[FusedConvolution], x: Tensor) -> Tensor:
    out = x
    for branch in weighted_branches:
        out = branch.plus(x, out)
    return out


def _frequency(low_of: Forward, high_of: Forward, gate_of: Forward, x: Tensor) -> Tensor:
    low, high = low_of(x), high_of(x)
    return low.addcmul_(gate_of(torch.cat([low, high], 1)), high)


def _in_float32(forward: Forward, x: Tensor) -> Tensor:
    """On the few tokens of a bottleneck, casting costs more than half precision saves."""
    with torch.autocast("cpu", enabled=False):
        return forward(x.float())
