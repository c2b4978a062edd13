"""Compiles a network's repeated blocks for training, for `--compile`."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

from ..compat import compiler_settings
from ..utils.errors import InputWarning, memory_shortage

_CONTAINERS = nn.Sequential, nn.ModuleList, nn.ModuleDict


def _is_block(module: nn.Module) -> bool:
    """A lone convolution, with its norm, gains too little to be worth a graph."""
    matrices = sum(parameter.ndim > 1 for parameter in module.parameters())
    return matrices > 1 and not isinstance(module, _CONTAINERS)


def _block_counts(network: nn.Module) -> Counter[type]:
    return Counter(type(module) for module in network.modules() if _is_block(module))


def repeated_blocks(network: nn.Module) -> list[nn.Module]:
    """The largest parts whose class is used more than once, and which repeat no block inside."""
    counts = _block_counts(network)

    def search(module: nn.Module) -> Iterator[nn.Module]:
        is_repeated = _is_block(module) and counts[type(module)] > 1
        if is_repeated and max(_block_counts(module).values()) == 1:
            yield module
        else:
            for child in module.children():
                yield from search(child)

    return list(dict.fromkeys(search(network)))


class _CompiledForward:
    """Compiled in training. Validation is eager, since every new size would compile again."""

    def __init__(self, block: nn.Module, options: Mapping[str, Any], failures: list[str]) -> None:
        self.block, self.failures = block, failures
        self.eager: Callable[..., Any] = block.forward
        self.compiled = torch.compile(self.eager, **{"dynamic": False, **options})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.block.training or self.failures:
            return self.eager(*args, **kwargs)
        try:
            return self.compiled(*args, **kwargs)
        except Exception as error:  # the compiler, and the C compiler under it, can raise anything
            if memory_shortage(error):
                raise
            result = self.eager(*args, **kwargs)  # which raises if the fault is the block's own
            cause = " ".join(str(error).strip().partition("\n\n")[0].split())
            self.failures.append(cause)
            message = f"Training goes on without --compile, which failed: {cause[:300]}"
            warnings.warn(message, InputWarning, stacklevel=2)
            return result


def compile_training(network: Any, options: Mapping[str, Any]) -> int:
    """Compile the repeated blocks, or else the backbone, and return how many there are.

    Blocks of one class and shape share their code, so this takes a fraction of the time that one
    graph of the whole network would.
    """
    blocks = repeated_blocks(network) or [network.backbone]
    compiler_settings(graphs_a_function=2 * len(blocks))
    failures: list[str] = []
    for block in blocks:
        block.forward = _CompiledForward(block, options, failures)  # type: ignore[method-assign]
    return len(blocks)
