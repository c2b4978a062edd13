"""What a network needs to put its inner parts together."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

Part = dict[str, Any]  # the config of a registered module
Forward = Callable[[Tensor], Tensor]


def build_part(config: Part | None, **sizes: Any) -> nn.Module:
    """Build `config` with the sizes that its place in the network fixes. None switches it off."""
    return nn.Identity() if config is None else MODELS.build({**config, **sizes})


def with_widths(config: Part, source: nn.Module, chosen: int | Sequence[int] | None = None) -> Part:
    """If `config` has no `in_channels`, add those that `source` states for the `chosen` maps."""
    widths = getattr(source, "out_channels", None)
    if config.get("in_channels") is not None or not isinstance(widths, list):
        return config
    if isinstance(chosen, int):
        return {**config, "in_channels": widths[chosen]}
    return {**config, "in_channels": widths if chosen is None else [widths[i] for i in chosen]}


def resize_like(x: Tensor, other: Tensor, align_corners: bool = False) -> Tensor:
    """Bilinearly, to the height and width of `other`."""
    return resize_to(x, other.shape[2:], align_corners)


def resize_to(x: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    if x.shape[2:] == tuple(size):
        return x
    # CUDA's autocast would make this, and all that follows, float32. Only its gradient needs that.
    keeps_type = x.is_cuda and not torch.is_grad_enabled()
    with torch.autocast("cuda", enabled=False) if keeps_type else nullcontext():
        return F.interpolate(x, size, None, "bilinear", align_corners)


def count_parameters(network: nn.Module) -> int:
    """Without auxiliary heads, which only training uses."""
    named = network.named_parameters()
    return sum(value.numel() for name, value in named if not name.startswith("auxiliary_head."))
