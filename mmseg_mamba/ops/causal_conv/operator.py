"""The convolution with its SiLU: in Triton where the scan is, and else in torch."""

import warnings
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from ..dispatch import is_eager
from ..scan.backends import choose_backend


def causal_conv_silu(tokens: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """SiLU of a depthwise convolution in which no token sees a later one.

    `tokens` are `(batch, length, channels)`, and `weight` is `(channels, 1, width)`.
    """
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    if not tokens.is_cuda:
        return _by_convolution(tokens, weight, bias)
    if not is_eager(tokens):
        return _by_shifts(tokens, weight, bias)
    has_kernel = tokens.dtype != torch.float64 and tokens.numel() > 0
    if (
        not has_kernel
        or choose_backend(tokens.device) != "triton"
        or not _triton_works(tokens.device)
    ):
        return _by_convolution(tokens, weight, bias)
    from .triton_conv import CausalConvolution

    return CausalConvolution.apply(tokens, weight, bias)


@cache
def _triton_works(device: torch.device) -> bool:
    """A GPU kernel is built for the user's card and driver, and can import yet fail to launch."""
    from .triton_conv import check_against

    try:
        check_against(_by_shifts, device)
    except Exception as error:  # a broken binary package can raise anything
        warnings.warn(f"Convolving without Triton on {device}: {error}", stacklevel=2)
        return False
    return True


def _by_convolution(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    padded = F.pad(tokens, (0, 0, weight.shape[2] - 1, 0))
    # As a one-row image, because torch has channels-last kernels for 2-D convolutions only.
    out = F.conv2d(padded[:, None].permute(0, 3, 1, 2), weight[:, :, None], bias, groups=len(bias))
    return F.silu(out.permute(0, 2, 3, 1)[:, 0])


def _by_shifts(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`torch.compile` fuses this into one kernel, whereas it leaves a convolution to cuDNN."""
    length, width = tokens.shape[1], weight.shape[2]
    padded, out = F.pad(tokens, (0, 0, width - 1, 0)), bias
    for tap in range(width):
        out = out + padded[:, tap : tap + length] * weight[:, 0, tap]
    return F.silu(out).to(tokens.dtype)
