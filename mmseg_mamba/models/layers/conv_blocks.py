"""The convolution blocks of HyMambaNet and of its U-Net baseline. Maps are `(N, C, H, W)`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from mmcv.cnn import ConvModule, build_norm_layer
from torch import Tensor, nn

from ...ops.dispatch import is_exporting
from ...registry import register_part
from ..parts import Forward, Part

BATCH_NORM: Part = {"type": "BN"}
GELU: Part = {"type": "GELU"}


def mean_over(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """`x.mean(axes)`, but with a channels-last gradient, which keeps earlier layers fast."""
    if is_exporting():  # ONNX keeps its channels first
        return x.mean(axes)
    exact = torch.promote_types(x.dtype, torch.float32)
    # With the channels last, as they lie; any other way is many times slower.
    total = x.movedim(1, -1).sum([axis - 1 for axis in axes], dtype=exact).movedim(-1, 1)
    return (total / (x.numel() // total.numel())).to(x.dtype)


def conv_norm_relu(
    in_channels: int, out_channels: int, kernel: int, stride: int, norm_cfg: Part
) -> nn.Sequential:
    """Like `ConvModule`, but with torch's smaller initial weights, which learn faster."""
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, build_norm_layer(norm_cfg, out_channels)[1], nn.ReLU(inplace=True))


class ChannelAttention(nn.Module):
    """Scales each channel by a gate computed from the means of all."""

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        hidden = max(channels // reduction, 4)
        self.gate = nn.Sequential(
            nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, channels), nn.Sigmoid()
        )

    def scales(self, x: Tensor) -> Tensor:
        return self.gate(mean_over(x, (2, 3)))[..., None, None]

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scales(x)

    def fused_sum(self, shares: tuple[float, float]) -> Callable[..., Tensor]:
        """Return `attended_sum` with these weights, for inference on a CPU."""
        from ...ops.cpu.channel_attention import attended_sum

        linear = (layer for layer in self.gate if isinstance(layer, nn.Linear))
        layers = tuple(np.column_stack([layer.weight, layer.bias]) for layer in linear)
        return partial(attended_sum, layers=layers, shares=shares)


@register_part
class PlainUNetBlock(nn.Sequential):
    """Two 3x3 convolutions, each with a norm and an activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        norm_cfg: Part = BATCH_NORM,
        activation: str = "ReLU",
    ) -> None:
        act_cfg = {"type": activation}
        super().__init__(
            *(
                ConvModule(channels, out_channels, 3, padding=1, norm_cfg=norm_cfg, act_cfg=act_cfg)
                for channels in (in_channels, out_channels)
            )
        )


@register_part
class EnhancedVGGBlock(nn.Module):
    """Eq. 1-3: two convolutions, channel attention and spatial dropout, around a residual."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        norm_cfg: Part = BATCH_NORM,
        reduction: int = 8,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.convs = PlainUNetBlock(in_channels, out_channels, norm_cfg, "GELU")
        self.attention = ChannelAttention(out_channels, reduction)
        self.dropout = nn.Dropout2d(dropout)
        same_width = in_channels == out_channels
        self.match = nn.Identity() if same_width else nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        features = self.convs(x)
        # Spatial dropout drops whole channels, so it can act on their scales and spare a pass.
        return torch.addcmul(self.match(x), features, self.dropout(self.attention.scales(features)))

    def cpu_inference_forward(self) -> Forward:
        attended_sum = self.attention.fused_sum((1.0, 1.0))
        return lambda x: attended_sum(self.match(x), self.convs(x), None)
