"""What the backbones share that start from weights of their own."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from .staged import StagedBackbone


class PretrainedBackbone(StagedBackbone):
    """`init_weights` loads `pretrained`. `detail`, if there is one, is a new layer beside that."""

    pretrained: Any
    detail: nn.Module | None

    def pretrained_weights(self) -> dict[str, Tensor]:
        return {name: w for name, w in self.named_parameters() if not name.startswith("detail.")}

    def respell(self, weights: dict[str, Any], prefix: str, *unused: Any) -> None:
        """Give, in place, its own names and shapes to those of its weights that have others."""


def pretrained_backbones(network: nn.Module) -> dict[str, PretrainedBackbone]:
    modules = network.named_modules()
    return {f"{name}.": each for name, each in modules if isinstance(each, PretrainedBackbone)}


def respelt(network: nn.Module, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Another program's checkpoint, as `network` names and shapes it."""
    weights = dict(weights)
    for prefix, backbone in pretrained_backbones(network).items():
        backbone.respell(weights, prefix)
    return weights


def skip_pretrained(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Download nothing for a backbone whose weights are all about to be loaded from `weights`."""
    weights = respelt(network, weights)
    for prefix, backbone in pretrained_backbones(network).items():
        if all(prefix + name in weights for name in backbone.pretrained_weights()):
            backbone.pretrained = False
