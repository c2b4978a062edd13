"""What a network needs to put its inner parts together."""

from typing import Any

import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

Part = dict[str, Any]


def build_part(config: Part | None, **sizes: Any) -> nn.Module:
    """Build `config` with the sizes that its place in the network fixes. None switches it off."""
    return nn.Identity() if config is None else MODELS.build({**config, **sizes})


def resize_like(x: Tensor, other: Tensor) -> Tensor:
    return (
        x if x.shape[2:] == other.shape[2:] else F.interpolate(x, other.shape[2:], mode="bilinear")
    )
