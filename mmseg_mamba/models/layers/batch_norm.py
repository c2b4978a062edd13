"""Batch norms that train on a batch of one."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from ...compat import RevertedSyncBatchNorm


class _Tolerant:
    def forward(self: Any, x: Tensor) -> Tensor:
        if self.training and x.numel() == self.num_features and self.track_running_stats:
            statistics = self.running_mean, self.running_var
            return F.batch_norm(x, *statistics, self.weight, self.bias, False, 0.0, self.eps)
        return super().forward(x)  # type: ignore[misc]


class _TolerantBatchNorm2d(_Tolerant, nn.BatchNorm2d):
    pass


class _TolerantBatchNormXd(_Tolerant, RevertedSyncBatchNorm):
    pass


TOLERANT_NORMS = {nn.BatchNorm2d: _TolerantBatchNorm2d, RevertedSyncBatchNorm: _TolerantBatchNormXd}


def tolerate_single_values(network: nn.Module) -> None:
    """Have batch norms use their running statistics, not fail, when they get one value a channel.

    That happens in a batch of one, after global pooling or at a deep level of a small image.
    """
    for module in network.modules():
        if type(module) in TOLERANT_NORMS:
            module.__class__ = TOLERANT_NORMS[type(module)]
