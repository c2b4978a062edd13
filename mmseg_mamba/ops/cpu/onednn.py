"""Calls oneDNN with weights that are laid out for it once."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..dispatch import is_eager


def has_onednn(dtype: torch.dtype = torch.float32) -> bool:
    """With AVX2 alone, it has no bfloat16."""
    on_x86 = "AVX" in torch.backends.cpu.get_cpu_capability()
    if not (on_x86 and torch.backends.mkldnn.is_available()):
        return False
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()


def packed_linear(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """Return `x @ weight.T` as a function. On AMD's CPUs oneDNN is twice as fast as torch's MKL."""
    if not has_onednn():
        return lambda x: x @ weight.T
    operators: Any = torch.ops.mkldnn
    packed = operators._reorder_linear_weight(weight.contiguous(), None)
    return lambda x: operators._linear_pointwise.default(x, packed, None, "none", [], "")


def linear(x: Tensor, layer: Any, gelu: bool = False) -> Tensor:
    """`layer(x)`, and its GELU, in one call of oneDNN where nothing needs to see the steps."""
    is_plain = is_eager(x) and type(layer) is nn.Linear and not layer._forward_hooks
    is_float = x.is_cpu and x.dtype == layer.weight.dtype == torch.float32
    if is_plain and is_float and not torch.is_grad_enabled() and not _autocasts() and has_onednn():
        operators: Any = torch.ops.mkldnn
        activation: Any = ("gelu", [], "none") if gelu else ("none", [], "")
        return operators._linear_pointwise.default(x, layer.weight, layer.bias, *activation)
    return F.gelu(layer(x)) if gelu else layer(x)


def _autocasts() -> bool:
    before_2_4 = torch.__version__ < "2.4"
    return torch.is_autocast_cpu_enabled() if before_2_4 else torch.is_autocast_enabled("cpu")
