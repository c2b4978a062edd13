"""mamba-ssm's `selective_scan_fn`, as a front on our scan."""

import math

import torch.nn.functional as F
from torch import Tensor

from .operator import run_scan


def selective_scan_fn(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Scan with mamba-ssm's signature and layout, on any device.

    Args:
        u, delta, z: `(batch, channels, length)`. The output is multiplied by `silu(z)`.
        A: real, `(channels, state)`.
        B, C: `(batch, state, length)`, or `(batch, groups, state, length)`.
        D, delta_bias: `(channels,)`.

    Returns:
        The output, like `u`; with `return_last_state`, also `(batch, channels, state)`.
    """
    if u.ndim != 3 or B.ndim not in (3, 4) or C.ndim not in (3, 4):
        raise ValueError(
            "u must be (batch, channels, length), and B and C (batch, [groups,] state, length), "
            f"not {tuple(u.shape)}, {tuple(B.shape)} and {tuple(C.shape)}."
        )
    B, C = (weights[:, None] if weights.ndim == 3 else weights for weights in (B, C))
    groups = B.shape[1] if B.shape[1] == C.shape[1] else math.lcm(B.shape[1], C.shape[1])
    if u.shape[1] % groups:
        raise ValueError(f"{u.shape[1]} channels don't divide into {groups} groups.")
    if B.shape[1] != C.shape[1]:
        B, C = (weights.repeat_interleave(groups // weights.shape[1], 1) for weights in (B, C))

    # Each group is a direction that runs first to last.
    y, last_state = run_scan(
        u.unflatten(1, (groups, -1)).permute(1, 0, 3, 2),
        delta.unflatten(1, (groups, -1)).permute(1, 0, 3, 2),
        A.unflatten(0, (groups, -1)),
        B.permute(1, 0, 3, 2),
        C.permute(1, 0, 3, 2),
        None if D is None else D.unflatten(0, (groups, -1)),
        None if delta_bias is None else delta_bias.unflatten(0, (groups, -1)),
        order=None,
        channels_first=True,
        softplus=delta_softplus,
        backend="auto",
    )
    out = y.permute(1, 0, 3, 2).flatten(1, 2)
    if z is not None:
        out = (out * F.silu(z)).to(u.dtype)
    return (out, last_state.transpose(0, 1).flatten(1, 2)) if return_last_state else out
