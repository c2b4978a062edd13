"""Mamba-2's scan: the selective scan with one step size and one decay for each head.

Because the decay is a single number, a chunk of tokens can be done by matrix products.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..dispatch import constant_when_compiled, is_exporting
from ..scan.backends import choose_backend
from ..scan.contract import CHUNK
from ..scan.operator import selective_scan


def chunked_scan(
    x: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor,
    delta_bias: Tensor,
    *,
    backend: str = "auto",
) -> Tensor:
    """Run Mamba-2's recurrence from first token to last; time and memory are linear in length.

    With `step = softplus(delta + delta_bias)`, for each head:

        h[t] = exp(step[t] * A) * h[t - 1] + step[t] * outer(x[t], B[t])
        y[t] = h[t] @ C[t] + D * x[t]

    Args:
        x: `(batch, length, heads, head_size)`; the result has its shape and type.
        delta: `(batch, length, heads)`.
        A, D, delta_bias: `(heads,)`.
        B, C: `(batch, length, groups, state)`; consecutive heads share a group.
        backend: As for `selective_scan`.
    """
    if not (
        x.ndim == B.ndim == 4
        and delta.shape == x.shape[:3]
        and A.shape == D.shape == delta_bias.shape == x.shape[2:3]
        and B.shape == C.shape
        and B.shape[:2] == x.shape[:2]
        and x.shape[2] % B.shape[2] == 0
    ):
        shapes = ", ".join(str(tuple(t.shape)) for t in (x, delta, A, B, C, D, delta_bias))
        raise ValueError(f"These shapes are not those that chunked_scan documents: {shapes}.")
    tensors = (x, delta, A.float(), B, C, D.float(), delta_bias.float())
    name = "torch" if is_exporting() else _chosen(x.device, backend)
    return _by_matrix_products(*tensors) if name == "torch" else _by_selective_scan(name, *tensors)


@constant_when_compiled
def _chosen(device: torch.device, backend: str) -> str:
    return choose_backend(device, backend)


def _by_selective_scan(
    backend: str, x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, bias: Tensor
) -> Tensor:
    """Each group is a direction, and a head's numbers are repeated for its channels."""
    groups, state = B.shape[2:]

    def by_group(tokens: Tensor) -> Tensor:
        return tokens.unflatten(2, (groups, -1)).flatten(3).permute(2, 0, 1, 3)

    A, D, bias = (each[:, None].expand(x.shape[2:]).reshape(groups, -1) for each in (A, D, bias))
    y, _ = selective_scan(
        by_group(x),
        by_group(delta[..., None].expand_as(x)),
        A[..., None].expand(-1, -1, state),
        by_group(B),
        by_group(C),
        D,
        bias,
        backend=backend,
    )
    return y.permute(1, 2, 0, 3).reshape(x.shape)


def _decays(log_decay: Tensor) -> Tensor:
    """`[..., t, s]`: what is left at step `t` of what entered at step `s`; zero for `s > t`.

    Each span is summed on its own: the difference of two long sums would lose its digits.
    """
    spans = log_decay[..., None].expand(*log_decay.shape, log_decay.shape[-1]).tril(-1).cumsum(-2)
    return spans.exp().tril()


def _in_chunks(steps: Tensor, axis: int) -> Tensor:
    """Split `axis` into `(chunks, CHUNK)`. The zeros that fill the last chunk change no state."""
    padding = (0, 0) * (steps.ndim - 1 - axis) + (0, -steps.shape[axis] % CHUNK)
    return F.pad(steps, padding).unflatten(axis, (-1, CHUNK))


def _accumulate(log_decay: Tensor, added: Tensor) -> Tensor:
    """`h[t] = exp(log_decay[t]) * h[t - 1] + added[t]`; `(..., steps)` and `(..., steps, n)`."""
    steps = log_decay.shape[-1]
    if steps <= CHUNK:
        return _decays(log_decay) @ added
    log_decay, added = (_in_chunks(each, log_decay.ndim - 1) for each in (log_decay, added))
    local = _decays(log_decay) @ added
    starts = _shifted(_accumulate(log_decay.sum(-1), local[..., -1, :]))
    h = local + log_decay.cumsum(-1).exp()[..., None] * starts[..., None, :]
    return h.flatten(-3, -2)[..., :steps, :]


def _shifted(ends: Tensor) -> Tensor:
    """The state at the start of each chunk, from that at the end of each."""
    return F.pad(ends, (0, 0, 1, 0))[..., :-1, :]


def _by_matrix_products(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, bias: Tensor
) -> Tensor:
    length, (groups, state) = x.shape[1], B.shape[2:]

    def chunks(tokens: Tensor) -> Tensor:
        """To `(batch, groups, heads of a group, chunks, CHUNK, ...)`."""
        return _in_chunks(tokens.float().movedim(1, 2), 2).unflatten(1, (groups, -1))

    with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
        step = F.softplus(delta.float() + bias)
        drive, log_decay, B, C = map(chunks, (x * step[..., None], step * A, B, C))
        decays = _decays(log_decay)
        within = (decays * (C @ B.mT)) @ drive
        added = B.mT @ (drive * decays[..., -1, :, None])
        starts = _shifted(_accumulate(log_decay.sum(-1), added.flatten(-2)))
        earlier = (C @ starts.unflatten(-1, (state, -1))) * log_decay.cumsum(-1).exp()[..., None]
        y = (within + earlier).flatten(1, 2).flatten(2, 3)[:, :, :length].movedim(2, 1)
        return (y + D[:, None] * x).to(x.dtype)
