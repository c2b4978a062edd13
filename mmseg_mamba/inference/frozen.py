"""Makes a trained network quick to run, without changing what it computes."""

from itertools import pairwise
from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

# oneDNN's name, numbers and variant for the activations that it can do inside a convolution.
_FUSED: dict[type, tuple[str, list[float], str]] = {
    nn.ReLU: ("relu", [], ""),
    nn.ReLU6: ("hardtanh", [0.0, 6.0], ""),
    nn.GELU: ("gelu", [], "none"),
}


def fold_norms(network: nn.Module) -> nn.Module:
    """In place: each batch norm goes into the convolution before it, kept channels-last."""
    for module in list(network.eval().modules()):
        if isinstance(module, ConvModule) and module.order[:2] == ("conv", "norm"):
            _fold(module, "conv", module.norm_name)
        elif type(module) is nn.Sequential:
            for conv, norm in pairwise([name for name, _ in module.named_children()]):
                _fold(module, conv, norm)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.requires_grad_(False)


def _fold(parent: nn.Module, conv_name: str, norm_name: str | None) -> None:
    conv, norm = getattr(parent, conv_name), getattr(parent, norm_name or "", None)
    if type(conv) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d) and norm.track_running_stats:
        setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
        setattr(parent, str(norm_name), nn.Identity())


class _PackedConvolution:
    """A convolution's `forward` through oneDNN, as torch's own compiler calls it on a CPU.

    Eager torch lays the weights out anew on every call, and skips oneDNN for small maps.
    """

    def __init__(self, conv: nn.Conv2d, activation: nn.Module | None, dtype: torch.dtype) -> None:
        self.weight = conv.weight.to(dtype)
        self.bias = None if conv.bias is None else conv.bias.to(dtype)
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.activation = _FUSED.get(type(activation), ("none", [], ""))
        self.packed: tuple[torch.Size, Tensor] | None = None

    def __call__(self, x: Tensor) -> Tensor:
        operators: Any = torch.ops.mkldnn
        packed = self.packed
        if packed is None or packed[0] != x.shape:  # the best layout depends on the map's size
            laid_out = operators._reorder_convolution_weight(self.weight, *self.geometry, x.shape)
            packed = self.packed = x.shape, laid_out
        x = x.to(self.weight.dtype).contiguous(memory_format=torch.channels_last)
        convolve = operators._convolution_pointwise.default
        return convolve(x, packed[1], self.bias, *self.geometry, *self.activation)


def pack_convolutions(network: nn.Module, dtype: torch.dtype, exact: nn.Module | None) -> None:
    """In place, on an x86 CPU, after `fold_norms`. The layer `exact` stays in float32."""
    if (
        not torch.backends.mkldnn.is_available()
        or "AVX" not in torch.backends.cpu.get_cpu_capability()
    ):
        return
    activations: dict[nn.Module, nn.Module] = {}
    block: Any
    for block in network.modules():
        if type(block) is ConvModule and block.with_activation and _packable(block.conv):
            is_next = block.order[0] == "conv" and isinstance(
                block.norm or nn.Identity(), nn.Identity
            )
            is_exact = getattr(block.activate, "approximate", "none") == "none"
            if is_next and is_exact and type(block.activate) in _FUSED:
                activations[block.conv], block.with_activation = block.activate, False
    for conv in network.modules():
        if isinstance(conv, nn.Conv2d) and _packable(conv):
            own_type = torch.float32 if conv is exact else dtype
            conv.forward = _PackedConvolution(conv, activations.get(conv), own_type)  # type: ignore[method-assign, assignment]


def _packable(conv: nn.Module) -> bool:
    return (
        type(conv) is nn.Conv2d
        and conv.padding_mode == "zeros"
        and not isinstance(conv.padding, str)
    )
