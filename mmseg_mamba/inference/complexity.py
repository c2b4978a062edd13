"""A network's size."""

from typing import Any

import torch
from torch import nn

from ..ops.causal_conv import CONV_OPERATOR
from ..ops.scan.backends import default_backends
from ..ops.scan.operator import SCAN_OPERATOR

# For each token, channel and state: the decay, the input through B, and the output through C.
_SCAN_MACS = 3


def _scan_flops(x: Any, delta: torch.Size, A: torch.Size, *rest: Any, **named: Any) -> int:
    return 2 * _SCAN_MACS * delta.numel() * A[-1]


def _conv_flops(tokens: torch.Size, weight: torch.Size, *rest: Any, **named: Any) -> int:
    return 2 * tokens.numel() * weight[-1]


def count_parameters(network: nn.Module) -> int:
    """Without auxiliary heads, which only training uses."""
    named = network.named_parameters()
    return sum(value.numel() for name, value in named if not name.startswith("auxiliary_head."))


def count_macs(network: nn.Module, bands: int, height: int, width: int) -> int:
    """Multiply-adds in convolutions, matrix products and scans, for one image."""
    from torch.utils.flop_counter import FlopCounterMode  # which imports Triton

    formulas = {
        SCAN_OPERATOR.overloadpacket: _scan_flops,
        CONV_OPERATOR.overloadpacket: _conv_flops,
    }
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    # Under the torch back end Mamba-2 is matrix products, which do more work than the recurrence.
    with torch.no_grad(), default_backends(), counter:
        network(torch.zeros(1, bands, height, width), mode="tensor")
    return counter.get_total_flops() // 2
