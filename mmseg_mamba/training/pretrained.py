"""Makes sure that weights which a config calls pretrained are really loaded."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from ..compat import before_loading
from ..config.load import as_list
from ..utils.console import say
from ..utils.errors import InputError

_LEAST_SHARE = 0.1


@contextmanager
def checking_pretrained(network: nn.Module) -> Iterator[None]:
    """Around `init_weights`, in which MMEngine only logs that a file fits nothing."""
    sources = {
        module: settings["checkpoint"]
        for module in network.modules()
        for settings in as_list(getattr(module, "init_cfg", None))
        if settings.get("type") == "Pretrained"
    }
    loaded: set[Tensor] = set()

    def note(module: nn.Module, weights: Mapping[str, Tensor], prefix: str, *rest: Any) -> None:
        for name, weight in module.named_parameters(recurse=False):
            if getattr(weights.get(prefix + name), "shape", None) == weight.shape:
                loaded.add(weight)

    hooks = [before_loading(part, note) for module in sources for part in module.modules()]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
    for module, source in sources.items():
        sizes: dict[Tensor, int] = {weight: weight.numel() for weight in module.parameters()}
        share = sum(sizes[weight] for weight in loaded & sizes.keys()) / max(sum(sizes.values()), 1)
        if share < _LEAST_SHARE:
            raise InputError(
                f"{source} fits {share:.0%} of the weights of {type(module).__name__}. Is it of "
                "another network, or does init_cfg need a prefix such as 'backbone.'?"
            )
        say(f"Loaded {share:.1%} of the weights of {type(module).__name__} from {source}")
