"""The convolution with its SiLU, in torch or, where that is faster, in causal-conv1d."""

import torch.nn.functional as F
from torch import Tensor

from ..autotune import Autotuner


def causal_conv_silu(tokens: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """SiLU of a depthwise convolution in which no token sees a later one.

    `tokens` are `(batch, length, channels)`, and `weight` is `(channels, 1, width)`.
    """
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    return (_ON_GPU if tokens.is_cuda else _with_torch)(tokens, weight, bias)


def _with_torch(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    padded = F.pad(tokens, (0, 0, weight.shape[2] - 1, 0))
    # As a one-row image, because torch has channels-last kernels for 2-D convolutions only.
    out = F.conv2d(padded[:, None].permute(0, 3, 1, 2), weight[:, :, None], bias, groups=len(bias))
    return F.silu(out.permute(0, 2, 3, 1)[:, 0])


def _with_causal_conv1d(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    from causal_conv1d import causal_conv1d_fn

    return causal_conv1d_fn(tokens.contiguous().mT, weight[:, 0], bias, activation="silu").mT


_ON_GPU = Autotuner({"torch": _with_torch, "causal-conv1d": _with_causal_conv1d})
