"""The Mamba mixer, scanning a map in several directions."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import causal_conv_silu, scan_orders, selective_scan
from ...ops.orders.registry import check_order_names
from ...registry import register_part
from ..parts import Forward
from .chunked_mixer import ChunkedMixer

FOUR_WAY = ("rows", "rows_reversed", "columns", "columns_reversed")


def initial_step_bias(count: int, smallest: float = 1e-3, largest: float = 0.1) -> Tensor:
    """Biases whose softplus, the step size, is log-uniform between the two bounds."""
    steps = torch.empty(count).uniform_(math.log(smallest), math.log(largest)).exp()
    return steps.expm1().log()


def normalised_plus_one(weights: Tensor) -> Tensor:
    """RMS-normalise B or C and add 1, so that the state reaches the output from the first step."""
    weights = weights.float()
    return weights * ((weights * weights).mean(-1, keepdim=True) + 1e-6).rsqrt() + 1


class StepProjection(nn.Module):
    """Maps `(directions, tokens, rank)` to step sizes. The scan adds the bias.

    It is not an `nn.Linear`, so an `init_cfg` for linear layers can't zero that bias.
    """

    def __init__(
        self, directions: int, rank: int, channels: int, dt_range: Sequence[float]
    ) -> None:
        super().__init__()
        bound = rank**-0.5
        self.weight = nn.Parameter(torch.empty(directions * channels, rank).uniform_(-bound, bound))
        self.bias = nn.Parameter(initial_step_bias(directions * channels, *dt_range))

    def forward(self, low_rank: Tensor) -> Tensor:
        return low_rank @ self.weight.unflatten(0, (len(low_rank), -1)).mT


@register_part
class MambaMixer(nn.Module):
    """Mamba on a channels-last map, `(N, H, W, channels)` in and out.

    The parameters have mamba-ssm's names. `x_proj`, `dt_proj`, `A_log` and `D` hold one set for
    each direction, joined along the first axis, so with `orders=["rows"]` this is `mamba_ssm.Mamba`
    and loads its weights.

    Args:
        attend: Weigh the directions token by token (HybridSeg's Eq. 24-26) instead of equally.
        normalise_bc: RMS-normalise B and C, and add 1. Without it the state starts as under 1% of
            the output, and a short run never learns to use it.
        out_norm: Put a layer norm after the scan.
        conv_2d: Use a 3x3 convolution, in place of the causal one that runs along the rows.
        dt_range: The smallest and largest initial step. A channel remembers about 1/step tokens.
    """

    def __init__(
        self,
        channels: int,
        orders: Sequence[str] = FOUR_WAY,
        d_state: int = 16,
        d_conv: int = 4,
        expand: float = 2,
        dt_rank: int | None = None,
        attend: bool = False,
        normalise_bc: bool = False,
        out_norm: bool = False,
        conv_2d: bool = False,
        dt_range: Sequence[float] = (1e-3, 0.1),
    ) -> None:
        super().__init__()
        check_order_names(orders)
        self.orders, self.normalise_bc, self.conv_2d = tuple(orders), normalise_bc, conv_2d
        inner, directions = int(expand * channels), len(orders)
        self.split_sizes = [dt_rank or math.ceil(channels / 16), d_state, d_state]
        self.in_proj = nn.Linear(channels, 2 * inner, bias=False)
        if conv_2d:
            self.conv2d = nn.Conv2d(inner, inner, 3, padding=1, groups=inner)
        else:
            self.conv1d = nn.Conv1d(inner, inner, d_conv, groups=inner)
        self.x_proj = nn.Linear(inner, directions * sum(self.split_sizes), bias=False)
        self.dt_proj = StepProjection(directions, self.split_sizes[0], inner, dt_range)
        self.A_log = nn.Parameter(
            torch.arange(1.0, d_state + 1).log().repeat(directions * inner, 1)
        )
        self.D = nn.Parameter(torch.ones(directions * inner))
        self.out_norm = nn.LayerNorm(inner) if out_norm else nn.Identity()
        self.out_proj = nn.Linear(inner, channels, bias=False)
        attends = attend and directions > 1
        self.direction_proj = nn.Linear(directions * inner, directions) if attends else None

    def forward(self, tokens: Tensor) -> Tensor:
        batch, height, width, _ = tokens.shape
        x, gate = self.in_proj(tokens.flatten(1, 2)).chunk(2, -1)
        x = self.convolve(x, width)
        delta, B, C = (each.unflatten(1, (batch, -1)) for each in self.select(x.flatten(0, 1)))
        A, D, bias = self.scan_weights()
        order = scan_orders(self.orders, height, width, tokens.device)
        y, _ = selective_scan(x[None], delta, A, B, C, D, bias, order)
        return self.gated(y, gate).unflatten(1, (height, width))

    def convolve(self, x: Tensor, width: int) -> Tensor:
        """The convolution and its SiLU, on the `(N, length, channels)` of a map of this `width`."""
        if not self.conv_2d:
            return causal_conv_silu(x, self.conv1d.weight, self.conv1d.bias)
        maps = x.contiguous().unflatten(1, (-1, width)).permute(0, 3, 1, 2)
        return F.silu(self.conv2d(maps)).permute(0, 2, 3, 1).flatten(1, 2)

    def select(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The step, B and C of `(tokens, channels)`, each with the directions first."""
        projected = self.x_proj(x).unflatten(1, (len(self.orders), -1)).transpose(0, 1)
        low_rank, B, C = projected.split(self.split_sizes, 2)
        if self.normalise_bc:
            B, C = (normalised_plus_one(each).to(each.dtype) for each in (B, C))
        return self.dt_proj(low_rank), B, C

    def cpu_inference_forward(self) -> Forward:
        return ChunkedMixer(self)

    def scan_weights(self) -> tuple[Tensor, Tensor, Tensor]:
        """A, D and the step's bias, each with the directions first."""
        A, D, bias = -self.A_log.float().exp(), self.D, self.dt_proj.bias
        by_direction = (len(self.orders), -1)
        return A.unflatten(0, by_direction), D.view(by_direction), bias.view(by_direction)

    def gated(self, y: Tensor, gate: Tensor) -> Tensor:
        """The output, from the scan's `(directions, N, length, channels)`."""
        return self.out_proj(self.out_norm(self._merged(y)) * F.silu(gate))

    def _merged(self, y: Tensor) -> Tensor:
        if self.direction_proj is None:
            return y.sum(0) / len(y)
        # The projection of the joined directions, as a sum that spares joining them.
        weight = self.direction_proj.weight.unflatten(1, (len(y), -1)).permute(1, 2, 0)
        logits = (y.flatten(1, 2) @ weight).sum(0) + self.direction_proj.bias
        shares = logits.T.softmax(0).unflatten(1, y.shape[1:3]).to(y.dtype)
        (merged, *directions), (first, *others) = y.unbind(), shares[..., None].unbind()
        merged = merged * first
        for direction, share in zip(directions, others, strict=True):
            merged.addcmul_(direction, share)  # in place: these are the network's largest maps
        return merged
