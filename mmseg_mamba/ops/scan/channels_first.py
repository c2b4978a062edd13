"""mamba-ssm's `selective_scan_fn`, as a front on our scan."""

import math

import torch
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
    if u.ndim != 3 or delta.ndim != 3 or B.ndim not in (3, 4) or C.ndim not in (3, 4):
        raise ValueError(
            "u and delta must be (batch, channels, length), and B and C (batch, [groups,] state, "
            f"length), not {', '.join(str(tuple(each.shape)) for each in (u, delta, B, C))}."
        )
    if A.ndim != 2 or A.is_complex():
        raise ValueError(f"A must be real and (channels, state), not {A.dtype} {tuple(A.shape)}.")
    if B.shape != C.shape:
        B, C = (weights[:, None] if weights.ndim == 3 else weights for weights in (B, C))
        groups = math.lcm(B.shape[1], C.shape[1])
        B, C = (weights.repeat_interleave(groups // weights.shape[1], 1) for weights in (B, C))
    if B.ndim == 4 and u.shape[1] % B.shape[1]:
        raise ValueError(f"{u.shape[1]} channels don't divide into {B.shape[1]} groups.")

    # The scan's output has the type of `u`, and is not to be rounded before the gate.
    x = u if z is None else u.to(torch.promote_types(u.dtype, torch.float32))
    out, states = run_scan(x, delta, A, B, C, D, delta_bias, None, True, delta_softplus, "auto")
    if z is not None:
        out = (out * F.silu(z)).to(u.dtype)
    return (out, states[:, :, -1].transpose(0, 1).flatten(1, 2)) if return_last_state else out
