"""Builds a network's inner parts from config dicts."""

from typing import Any

from mmseg.registry import MODELS
from torch import nn

Part = dict[str, Any]


def build_part(config: Part | None, **sizes: Any) -> nn.Module:
    """Build `config` with the sizes that its place in the network fixes. None switches it off."""
    return nn.Identity() if config is None else MODELS.build({**config, **sizes})
