"""Starts new batch norms' running statistics from the first batch, and not from 0 and 1."""

from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch.nn.modules.batchnorm import _BatchNorm


def _is_new(norm: Any) -> bool:
    is_averaging = isinstance(norm, _BatchNorm) and norm.track_running_stats and norm.momentum
    return bool(is_averaging) and _is_at_its_start(norm)


def _is_at_its_start(norm: Any) -> bool:
    """Pretrained weights may lack the count."""
    return not (norm.num_batches_tracked or norm.running_mean.any() or norm.running_var.ne(1).any())


class FirstStatisticsHook(Hook):
    """What is left of a variance of 1 swamps a small true one for a hundred steps or more. A model
    of fewer steps would then predict one class, although it had learnt."""

    priority = "HIGH"  # before the weights are averaged or saved

    def before_train(self, runner: Runner) -> None:
        self.new: list[Any] = list(filter(_is_new, runner.model.modules()))

    @torch.no_grad()
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        for norm in self.new:
            if batches := int(norm.num_batches_tracked):  # none if it is frozen
                left = (1 - norm.momentum) ** batches
                norm.running_mean.div_(1 - left)
                norm.running_var.sub_(left).div_(1 - left).clamp_(min=0)
        self.new = []
