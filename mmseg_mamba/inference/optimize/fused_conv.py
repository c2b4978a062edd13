"""A convolution with its bias and activation in one call, and its weights made ready once."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import choose_backend
from ...ops.cpu.onednn import has_onednn


class FusedConvolution:
    """A callable that replaces a trained convolution's `forward`."""

    activations: ClassVar[dict[type, Any]] = {}

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        self.weight = conv.weight.to(dtype)
        self.bias = None if conv.bias is None else conv.bias.to(dtype)
        self.geometry: Any = (conv.stride, conv.padding, conv.dilation, conv.groups)
        self.activation: Any = None

    def take(self, activation: nn.Module) -> bool:
        """Fuse `activation` into the convolution if that is possible, and return whether it was."""
        if getattr(activation, "approximate", "none") == "none":
            self.activation = self.activations.get(type(activation))
        return self.activation is not None

    def __call__(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # some layers are meant to be float32
            return torch.conv2d(self.laid_out(x), self.weight, self.bias, *self.geometry)

    def plus(self, x: Tensor, addend: Tensor, relu: bool = False) -> Tensor:
        """Convolve `x` and add `addend`, as at the end of a residual block."""
        total = self(x).add_(addend)
        return total.relu_() if relu else total

    def laid_out(self, x: Tensor) -> Tensor:
        x = x if x.dtype == self.weight.dtype else x.to(self.weight.dtype)
        return x.contiguous(memory_format=torch.channels_last)


class _OneDnnConvolution(FusedConvolution):
    """Calls oneDNN directly, as torch's own compiler does.

    Eager torch lays the weights out anew on every call, and skips oneDNN for small maps.
    """

    # oneDNN's name, numbers and variant.
    activations = {
        nn.ReLU: ("relu", [], ""),
        nn.ReLU6: ("hardtanh", [0.0, 6.0], ""),
        nn.GELU: ("gelu", [], "none"),
        nn.Sigmoid: ("sigmoid", [], ""),
    }

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__(conv, dtype)
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.packed: tuple[torch.Size, Tensor] | None = None
        # Not its `binary` form for `plus`: on torch 2.11 that fails on very small maps.
        self.convolve: Any = torch.ops.mkldnn._convolution_pointwise.default

    def __call__(self, x: Tensor) -> Tensor:
        packed = self.packed
        if packed is None or packed[0] != x.shape:  # the best layout depends on the map's size
            reorder = torch.ops.mkldnn._reorder_convolution_weight
            packed = self.packed = x.shape, reorder(self.weight, *self.geometry, x.shape)
        activation: Any = self.activation or ("none", [], "")
        return self.convolve(self.laid_out(x), packed[1], self.bias, *self.geometry, *activation)


class _Avx2Convolution(_OneDnnConvolution):
    """Uses Winograd's method where it can, since on AVX2 the multiplications take the time."""

    _AFTERWARDS: dict[str, Any] = {"hardtanh": F.relu6, "gelu": F.gelu, "sigmoid": torch.sigmoid}

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        from ...ops.cpu.winograd import Winograd  # here, since importing Numba is slow

        super().__init__(conv, dtype)
        self.winograd = Winograd(conv) if Winograd.suits(conv) else None

    def __call__(self, x: Tensor) -> Tensor:
        if not (self.winograd and self.winograd.repays(*x.shape[2:])):
            return super().__call__(x)
        name = self.activation and self.activation[0]
        out = self.winograd(x, relu=name == "relu")
        return self._AFTERWARDS[name](out) if name in self._AFTERWARDS else out

    def plus(self, x: Tensor, addend: Tensor, relu: bool = False) -> Tensor:
        if self.winograd and self.winograd.repays(*x.shape[2:]):
            return self.winograd(x, addend, relu)
        return super().plus(x, addend, relu)


class _CudnnConvolution(FusedConvolution):
    """Calls cuDNN's fused kernels. Eager torch casts, adds and activates in a kernel each."""

    activations = {nn.ReLU: True}

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__(conv, dtype)
        # cuDNN's fused kernels are for tensor cores, which take channels in eights.
        self.fusible = conv.groups == 1 and conv.in_channels % 8 == conv.out_channels % 8 == 0
        self.tried_on: set[torch.Size] = set()

    def __call__(self, x: Tensor) -> Tensor:
        return self._run(self.laid_out(x), None, bool(self.activation))

    def plus(self, x: Tensor, addend: Tensor, relu: bool = False) -> Tensor:
        return self._run(self.laid_out(x), self.laid_out(addend), relu)

    def _run(self, x: Tensor, addend: Tensor | None, relu: bool) -> Tensor:
        if relu and self.fusible and x.shape in self.tried_on:
            return self._fused(x, addend)
        out = super().__call__(x)
        out = out if addend is None else out.add_(addend)
        out = out.relu_() if relu else out
        if relu and self.fusible:
            # cuDNN picks a kernel for each shape, and does not have one for every shape.
            try:
                error = (self._fused(x, addend) - out).abs().max()
                self.fusible = bool(error <= 0.02 * out.max())
                self.tried_on.add(x.shape)
            except RuntimeError:
                self.fusible = False
        return out

    def _fused(self, x: Tensor, addend: Tensor | None) -> Tensor:
        if addend is None:
            return torch.cudnn_convolution_relu(x, self.weight, self.bias, *self.geometry)
        return torch.cudnn_convolution_add_relu(
            x, self.weight, addend, 1, self.bias, *self.geometry
        )


def fused_convolution_type(
    device: torch.device, dtype: torch.dtype
) -> type[FusedConvolution] | None:
    if device.type == "cuda":
        usable = torch.backends.cudnn.enabled and torch.backends.cudnn.is_available()
        return _CudnnConvolution if usable and torch.version.hip is None else None
    if device.type != "cpu" or not has_onednn():
        return None
    if dtype == torch.float32 and _has_only_avx2() and choose_backend(device) == "numba":
        return _Avx2Convolution
    return _OneDnnConvolution if has_onednn(dtype) else FusedConvolution


def _has_only_avx2() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX2"
