"""The settings that MMSeg's users expect of any backbone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from ...utils.errors import InputError

T = TypeVar("T")


class StagedBackbone(BaseModule):
    """A subclass lists its `stage_modules`, and calls `finish` once it has built them.

    Args:
        out_indices: Which of its maps it returns. Default: all.
        frozen_stages: 0 freezes the stem, and n also the first n stages.
        norm_eval: Batch norms keep their statistics in training.
        with_cp: Recompute each block in the backward pass, in place of keeping what it made.
    """

    def __init__(
        self,
        out_indices: int | Sequence[int] | None = None,
        frozen_stages: int = -1,
        norm_eval: bool = False,
        with_cp: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.out_indices = (out_indices,) if isinstance(out_indices, int) else out_indices
        self.frozen_stages, self.norm_eval, self.with_cp = frozen_stages, norm_eval, with_cp

    def stage_modules(self) -> Sequence[Sequence[nn.Module]]:
        """The modules of the stem, and then those of each stage."""
        raise NotImplementedError

    def finish(self, maps: int) -> None:
        name = type(self).__name__
        chosen = range(maps) if self.out_indices is None else self.out_indices
        if not chosen or not all(-maps <= index < maps for index in chosen):
            raise InputError(f"{name} has {maps} maps, so out_indices can't be {chosen}.")
        if self.frozen_stages >= 0 and self.frozen_stages >= (count := len(self.stage_modules())):
            raise InputError(f"{name}'s frozen_stages is at most {count - 1}.")
        for module in self._frozen():
            module.requires_grad_(False)
        self.train()

    def _frozen(self) -> list[nn.Module]:
        stages = self.stage_modules()[: self.frozen_stages + 1] if self.frozen_stages >= 0 else ()
        return [module for stage in stages for module in stage]

    def train(self, mode: bool = True) -> "StagedBackbone":
        super().train(mode)
        for module in [*self._frozen(), *(_batch_norms(self) if self.norm_eval else ())]:
            module.eval()
        return self

    def chosen(self, maps: Sequence[T]) -> tuple[T, ...]:
        return tuple(maps if self.out_indices is None else (maps[i] for i in self.out_indices))

    def run(self, block: nn.Module, x: Tensor) -> Tensor:
        """`block(x)`. With `with_cp`, each part of a plain `nn.Sequential` is recomputed apart."""
        if not (self.with_cp and torch.is_grad_enabled()):
            return block(x)
        for part in block if type(block) is nn.Sequential else [block]:
            contexts = partial(_first_and_second_pass, part)
            x = checkpoint(part, x, use_reentrant=False, context_fn=contexts)
        return x


def _batch_norms(block: nn.Module) -> list[Any]:
    return [module for module in block.modules() if isinstance(module, _BatchNorm)]


def _first_and_second_pass(block: nn.Module) -> tuple[Any, Any]:
    return nullcontext(), _keeping_statistics(block)


@contextmanager
def _keeping_statistics(block: nn.Module) -> Iterator[None]:
    """Or the second pass would count each batch again."""
    norms = [(norm, norm.momentum, norm.num_batches_tracked) for norm in _batch_norms(block)]
    for norm, _, _ in norms:
        norm.momentum, norm.num_batches_tracked = 0.0, None
    try:
        yield
    finally:
        for norm, momentum, count in norms:
            norm.momentum, norm.num_batches_tracked = momentum, count
