"""Quicker `forward`s for trained blocks on a CPU, where passes over a map cost more than sums."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ..models.layers.conv_blocks import ChannelAttention, EnhancedVGGBlock
from ..models.layers.enhancers import SkipEnhancer
from ..models.layers.mamba_fusion import MambaFusion

Forward = Callable[[Tensor], Tensor]


def take_shortcuts(network: nn.Module) -> None:
    """In place, once the weights are final."""
    for block in network.modules():
        if type(block) is EnhancedVGGBlock:
            block.forward = partial(_vgg, block, _summed(block.attention, 1.0, 1.0))  # type: ignore[method-assign]
        elif type(block) is SkipEnhancer:
            alpha = block.alpha_logit.sigmoid().item()
            block.forward = partial(_skip, block, _summed(block.attention, 1 - alpha, alpha))  # type: ignore[method-assign]
        elif type(block) is MambaFusion:
            block.forward = partial(_in_float32, block.forward)  # type: ignore[method-assign]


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


def _in_float32(forward: Forward, x: Tensor) -> Tensor:
    """On the few tokens of a bottleneck, casting costs more than half precision saves."""
    with torch.autocast("cpu", enabled=False):
        return forward(x.float())
