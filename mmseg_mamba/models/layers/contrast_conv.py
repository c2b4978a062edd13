from mmengine.registry import MODELS  # where ConvModule looks, whatever the scope
from torch import Tensor, nn

_DAMPING = 0.95


@MODELS.register_module()
class ContrastConv(nn.Conv2d):
    """A convolution that scales each kernel's mean by 0.05, so it responds mainly to edges.

    An image's brightness varies far more than its texture, so a plain one starts out nearly blind
    to faint edges, and spends a short run learning to see them.
    """

    def kernel(self) -> Tensor:
        return self.weight - _DAMPING * self.weight.mean((2, 3), keepdim=True)

    def forward(self, x: Tensor) -> Tensor:
        return self._conv_forward(x, self.kernel(), self.bias)

    def become_plain(self) -> None:
        """Fold the scaling into the weights, and turn into an `nn.Conv2d`."""
        self.weight = nn.Parameter(self.kernel().detach())
        self.__class__ = nn.Conv2d  # type: ignore[assignment]
