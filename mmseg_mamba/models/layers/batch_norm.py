import torch.nn.functional as F
from torch import Tensor, nn


class _TolerantBatchNorm2d(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() == self.num_features and self.track_running_stats:
            statistics = self.running_mean, self.running_var
            return F.batch_norm(x, *statistics, self.weight, self.bias, False, 0.0, self.eps)
        return super().forward(x)


def tolerate_single_values(network: nn.Module) -> None:
    """Have batch norms use their running statistics, not fail, when they get one value a channel.

    That happens in a batch of one, after global pooling or at a deep level of a small image.
    """
    for module in network.modules():
        if type(module) is nn.BatchNorm2d:
            module.__class__ = _TolerantBatchNorm2d
