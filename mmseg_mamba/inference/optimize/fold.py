"""Folds batch norms into convolutions, and swaps in the faster forms of modules."""

from collections import Counter
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmseg.models.utils import BasicBlock, Bottleneck
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ...compat import has_hooks
from ...models.layers import ContrastConv
from ...models.layers.batch_norm import TOLERANT_NORMS
from ...ops import choose_backend
from .fused_conv import FusedConvolution, fused_convolution_type

_BATCH_NORMS = (nn.BatchNorm2d, TOLERANT_NORMS[nn.BatchNorm2d])
_TIMM_MLP, _TIMM_GELU = "timm.layers.mlp.Mlp", "timm.layers.activations.GELU"


def _class_path(module: nn.Module) -> str:
    """Identifies one of timm's classes without importing timm."""
    return f"{type(module).__module__}.{type(module).__name__}"


def last_head(network: Any) -> Any:
    """The network's decode head, or the last one of a cascade."""
    heads = network.decode_head
    return heads[-1] if isinstance(heads, nn.ModuleList) else heads


def untouchable(network: nn.Module) -> set[nn.Module]:
    """The modules that must run as they are, with the modules that directly hold them.

    These have hooks or a `forward` of their own, or have weights and are used in several places.
    """
    places = Counter(module for _, module in network.named_modules(remove_duplicate=False))
    special = {
        module
        for module, count in places.items()
        if has_hooks(module) or "forward" in vars(module) or (count > 1 and module.state_dict())
    }
    return special | {module for module in places if special.intersection(module.children())}


def fold_norms(network: nn.Module) -> nn.Module:
    """In place: each batch norm goes into the convolution before it, kept channels-last."""
    kept = untouchable(network.eval())
    modules: list[Any] = [module for module in network.modules() if module not in kept]
    for module in modules:
        if type(module) is ContrastConv:
            module.become_plain()
    for module in modules:
        if type(module) is ConvModule and module.order[:2] == ("conv", "norm"):
            _fold(module, "conv", module.norm_name)
        elif type(module) is nn.Sequential:
            for conv, norm in pairwise([name for name, _ in module.named_children()]):
                _fold(module, conv, norm)
    for module in network.modules():
        if isinstance(module, nn.Conv2d) and module not in kept:
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def _fold(parent: nn.Module, conv_name: str, norm_name: str | None) -> None:
    conv = getattr(parent, conv_name)
    norm: Any = getattr(parent, norm_name or "", None)
    if type(conv) is nn.Conv2d and type(norm) in _BATCH_NORMS and norm.track_running_stats:
        setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
        setattr(parent, str(norm_name), nn.Identity())


def optimise(network: Any, device: torch.device, dtype: torch.dtype, exact_first: int) -> None:
    """Apply, in place, every optimisation that `device` has."""
    kept = untouchable(fold_norms(network).to(device))
    modules = [module for module in network.modules() if module not in kept]
    _pack_convolutions(network, modules, device, dtype, exact_first)
    if choose_backend(device) == "numba":
        for module in reversed(modules):  # children first
            # A subclass may have changed `forward`, so it does not inherit the faster form.
            has_faster_form = "cpu_inference_forward" in vars(type(module))
            if has_faster_form and kept.isdisjoint(module.modules()):
                module.forward = module.cpu_inference_forward()


def _pack_convolutions(
    network: Any, modules: list[Any], device: torch.device, dtype: torch.dtype, exact_first: int
) -> None:
    """Replace each convolution's `forward` with a fused one, in place and after `fold_norms`.

    The classifier and the first `exact_first` convolutions stay in float32.
    """
    if (kind := fused_convolution_type(device, dtype)) is None:
        return
    convs = [conv for conv in modules if type(conv) is nn.Conv2d]
    exact = [*convs[:exact_first], getattr(last_head(network), "conv_seg", None)]
    packed = {
        conv: kind(conv, torch.float32 if conv in exact else dtype)
        for conv in convs
        if conv.padding_mode == "zeros" and not isinstance(conv.padding, str)
    }
    for block in modules:
        if block in packed:
            block.forward = packed[block]
        elif (fused := _whole(block, packed)) is not None:
            block.forward = fused
        elif _class_path(block) == _TIMM_MLP:
            activation = nn.GELU() if _class_path(block.act) == _TIMM_GELU else block.act
            if block.fc1 in packed and packed[block.fc1].take(activation):
                block.act = nn.Identity()
        elif type(block) is nn.Sequential:
            for index, (conv, following) in enumerate(pairwise(block), 1):
                if conv in packed and packed[conv].take(following):
                    block[index] = nn.Identity()
    for block in modules:
        if type(block) in (BasicBlock, Bottleneck) and type(getattr(block, "act", 0)) is nn.ReLU:
            *first, last = (part for name, part in block.named_children() if name[:4] == "conv")
            if isinstance(last.forward, FusedConvolution) and last.forward.activation is None:
                block.forward = partial(_residual, nn.Sequential(*first), last.forward, block)


def _whole(block: Any, packed: dict[nn.Conv2d, FusedConvolution]) -> FusedConvolution | None:
    """The fused convolution that does all of a `ConvModule`'s work, if there is one."""
    if type(block) is not ConvModule or block.conv not in packed or block.with_explicit_padding:
        return None
    if block.order[0] != "conv" or type(block.norm) not in (nn.Identity, type(None)):
        return None
    fused = packed[block.conv]
    return fused if not block.with_activation or fused.take(block.activate) else None


def _residual(first: nn.Module, last: FusedConvolution, block: Any, x: Tensor) -> Tensor:
    return last.plus(first(x), x if block.downsample is None else block.downsample(x), relu=True)
