"""The Mamba-2 mixer."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import causal_conv_silu, chunked_scan
from ...registry import register_part
from .mamba import initial_step_bias, normalised_plus_one

_SHORTEST_MEMORY = 4


class GatedRMSNorm(nn.Module):
    """RMS-normalises `y * silu(gate)` within each group of channels."""

    def __init__(self, channels: int, groups: int) -> None:
        super().__init__()
        self.weight, self.groups = nn.Parameter(torch.ones(channels)), groups

    def forward(self, y: Tensor, gate: Tensor) -> Tensor:
        gated = (y.float() * F.silu(gate)).unflatten(-1, (self.groups, -1))
        power = (gated * gated).sum(-1, keepdim=True) / gated.shape[-1]
        return ((gated * (power + 1e-5).rsqrt()).flatten(-2) * self.weight).to(y.dtype)


@register_part
class Mamba2Mixer(nn.Module):
    """Mamba-2 on `(N, length, channels)`, with the parameters of `mamba_ssm.Mamba2`.

    Args:
        memory: How many tokens the longest-lived head remembers at the start of training; the
            shortest-lived remembers 4. The state then starts as large as the skip path. None is
            mamba-ssm's initialisation, which forgets within a few hundred tokens.
        normalise_bc: RMS-normalise B and C, and add 1, as in `MambaMixer`.
    """

    def __init__(
        self,
        channels: int,
        d_state: int = 128,
        d_conv: int = 4,
        expand: int = 2,
        headdim: int = 64,
        ngroups: int = 1,
        memory: int | None = None,
        normalise_bc: bool = False,
    ) -> None:
        super().__init__()
        inner, self.normalise_bc = expand * channels, normalise_bc
        if inner % (headdim * ngroups):
            raise ValueError(
                f"{inner} channels don't make {ngroups} group(s) of heads of {headdim}."
            )
        heads = inner // headdim
        self.conv_sizes = [inner, ngroups * d_state, ngroups * d_state]
        convolved = sum(self.conv_sizes)
        self.split_sizes = [inner, convolved, heads]
        self.in_proj = nn.Linear(channels, sum(self.split_sizes), bias=False)
        self.conv1d = nn.Conv1d(convolved, convolved, d_conv, groups=convolved)
        step_bias, rates = initial_step_bias(heads), torch.empty(heads).uniform_(1, 16)
        if memory is not None:
            # A step of 1/span at a rate of 1 makes the state a running mean over that span.
            spans = torch.logspace(math.log10(memory), math.log10(_SHORTEST_MEMORY), heads)
            step_bias, rates = (1 / spans).expm1().log(), torch.ones(heads)
            # The mean is read out times B . C, which this brings to about 1.
            nn.init.constant_(self.conv1d.bias[inner:], 1.7 / math.sqrt(d_state))  # type: ignore[index]
        self.dt_bias, self.A_log = nn.Parameter(step_bias), nn.Parameter(rates.log())
        self.D = nn.Parameter(torch.ones(heads))
        self.norm = GatedRMSNorm(inner, ngroups)
        self.out_proj = nn.Linear(inner, channels, bias=False)

    def forward(self, tokens: Tensor, areas: Tensor | None = None) -> Tensor:
        """A token whose entry in `areas`, `(length,)`, is n moves the state as n tokens would."""
        gate, xBC, delta = self.in_proj(tokens).split(self.split_sizes, -1)
        if areas is not None:  # the softplus of a small step is its exponential
            delta = delta + areas.log()[:, None].to(delta.dtype)
        xBC = causal_conv_silu(xBC, self.conv1d.weight, self.conv1d.bias)
        x, B, C = xBC.split(self.conv_sizes, -1)
        B, C = (weights.unflatten(-1, (self.norm.groups, -1)) for weights in (B, C))
        if self.normalise_bc:  # scaled so that B . C is about 1
            B, C = ((normalised_plus_one(w) * w.shape[-1] ** -0.5).to(w.dtype) for w in (B, C))
        x, A = x.unflatten(-1, (len(self.D), -1)), -self.A_log.float().exp()
        y = chunked_scan(x, delta, A, B, C, self.D, self.dt_bias)
        return self.out_proj(self.norm(y.flatten(2), gate))
