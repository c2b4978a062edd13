"""The short causal convolution in front of both Mamba scans."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .fastest import Race
from .library import define_operator, is_exporting


def causal_conv_silu(tokens: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """SiLU of a depthwise convolution in which no token sees a later one.

    `tokens` are `(batch, length, channels)`, and `weight` is `(channels, 1, width)`.
    """
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    if tokens.is_cuda:
        return _ON_GPU(tokens, weight, bias)
    trains = torch.is_grad_enabled() and any(each.requires_grad for each in (tokens, weight, bias))
    has_kernel = tokens.is_cpu and tokens.dtype in (torch.float32, torch.bfloat16)
    fused = has_kernel and not trains and not is_exporting()
    return (CONV_OPERATOR if fused else _with_torch)(tokens, weight, bias)


def _with_numba(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    from .numba_conv import convolve

    return convolve(tokens.detach(), weight, bias)


def _with_torch(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    padded = F.pad(tokens, (0, 0, weight.shape[2] - 1, 0))
    # As a one-row image, because torch has channels-last kernels for 2-D convolutions only.
    out = F.conv2d(padded[:, None].permute(0, 3, 1, 2), weight[:, :, None], bias, groups=len(bias))
    return F.silu(out.permute(0, 2, 3, 1)[:, 0])


def _with_causal_conv1d(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    from causal_conv1d import causal_conv1d_fn

    return causal_conv1d_fn(tokens.contiguous().mT, weight[:, 0], bias, activation="silu").mT


CONV_OPERATOR = define_operator(
    "causal_conv_silu(Tensor tokens, Tensor weight, Tensor bias) -> Tensor",
    _with_numba,
    lambda tokens, *_: tokens.new_empty(tokens.shape),
)
_ON_GPU = Race({"torch": _with_torch, "causal-conv1d": _with_causal_conv1d})
