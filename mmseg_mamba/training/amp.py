"""`--amp` on any device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
import torch.nn.functional as F
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.optim import OptimWrapper
from mmseg.registry import OPTIM_WRAPPERS
from torch import Tensor, nn

from ..compat import native_half_types, usable_device
from ..ops.dispatch import is_traced
from ..utils.console import say
from ..utils.errors import InputError


def _widen_single_column(conv: nn.Conv2d, inputs: tuple[Tensor]) -> Tensor:
    """Given one column, oneDNN leaves part of a strided bfloat16 convolution's weight gradient
    unwritten. A second column of zeros is what the padding would have been."""
    (maps,) = inputs
    padding = (conv.dilation[1] * (conv.kernel_size[1] - 1) / 2, "zeros")
    exact = (conv.padding[1], conv.padding_mode) == padding
    return F.pad(maps, (0, 1)) if exact and maps.shape[-1] == 1 else maps


def _in_float32(forward: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return forward(maps.float()).to(maps.dtype)


def _needs_float32(conv: nn.Conv2d) -> bool:
    """In bfloat16, oneDNN gets the weight gradient of some dilated convolutions wrong, and takes 4
    to 13 times as long over that of a strided depthwise one."""
    is_strided_depthwise = conv.stride[1] > 1 and conv.groups == conv.in_channels > 1
    return max(conv.dilation) > 1 or is_strided_depthwise


def _is_wide_depthwise(conv: nn.Conv2d) -> bool:
    """Whether it is ConvNeXt's 7x7 convolution."""
    geometry = conv.kernel_size, conv.padding, conv.stride, conv.padding_mode
    is_depthwise = type(conv) is nn.Conv2d and conv.groups == conv.in_channels == conv.out_channels
    return is_depthwise and geometry == ((7, 7), (3, 3), (1, 1), "zeros")


def _with_faster_gradient(conv: nn.Conv2d, maps: Tensor) -> Tensor:
    if is_traced() or not conv.training:
        return nn.Conv2d.forward(conv, maps)
    from ..ops.cpu.depthwise_gradient import DepthwiseConvolution

    return DepthwiseConvolution.apply(maps.bfloat16(), conv.weight, conv.bias)


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """bfloat16 on CPU, which MMEngine's wrapper refuses. That type needs no loss scaling."""

    _guarded = False

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        for module in () if self._guarded else model.modules():
            if not isinstance(module, nn.Conv2d):
                continue
            if _needs_float32(module):
                module.forward = partial(_in_float32, module.forward)  # type: ignore[method-assign,assignment]
            elif _is_wide_depthwise(module):
                module.forward = partial(_with_faster_gradient, module)  # type: ignore[method-assign,assignment]
            elif module.stride[1] > 1:
                module.register_forward_pre_hook(_widen_single_column)
        self._guarded = True
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield


def wants_mixed_precision(config: Config) -> bool:
    """Follow the recipe's `amp`. "auto" is on where the hardware computes in a 16-bit type."""
    wanted = config.pop("amp", False)
    if wanted not in (True, False, "auto"):
        raise InputError(f"amp must be True, False or 'auto', not {wanted!r}.")
    if wanted != "auto":
        return wanted
    is_plain = config.optim_wrapper.get("type", "OptimWrapper") == "OptimWrapper"
    return is_plain and bool(native_half_types(usable_device(None)))


def use_mixed_precision(config: Config) -> None:
    """bfloat16 where the device has it, else float16 with loss scaling."""
    wrapper, device = config.optim_wrapper, get_device()
    if training_precision(config) != "float32":
        return
    if wrapper.get("type", "OptimWrapper") != "OptimWrapper" or device not in ("cpu", "cuda"):
        raise InputError(f"--amp needs a plain OptimWrapper on CPU or CUDA; this is on {device}.")
    if device == "cpu":
        wrapper.type = "CpuAmpOptimWrapper"
    elif torch.cuda.get_device_capability()[0] >= 8:  # the scaler would wait for the GPU each step
        wrapper.update(type="AmpOptimWrapper", dtype="bfloat16", loss_scale={"enabled": False})
    else:
        wrapper.update(type="AmpOptimWrapper", dtype="float16")


def warn_if_emulated(config: Config) -> None:
    if training_precision(config) != "float32" and not native_half_types(usable_device(None)):
        say(
            "Warning: this device has no 16-bit arithmetic that we know of, so mixed precision "
            "may be many times slower than float32. Leave out --amp."
        )


def training_precision(config: Config) -> str:
    wrapper = config.optim_wrapper
    by_type = {
        "CpuAmpOptimWrapper": "bfloat16",
        "AmpOptimWrapper": wrapper.get("dtype") or "float16",
    }
    return str(by_type.get(wrapper.get("type"), "float32"))
