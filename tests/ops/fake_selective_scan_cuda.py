"""Stands in for mamba-ssm's extension without a GPU, to test our side of its calling convention.

It checks the types and strides that the real one checks, and the states that it would be given.
"""

import torch

from .reference import reference_scan

CHUNK = 2048


def _scan(u, delta, A, B, C, D, bias, softplus, stop=None):
    groups = B.shape[1]
    tokens = [t.unflatten(1, (groups, -1)) for t in (u, delta)] + [B, C]
    x, delta, B, C = (t[..., :stop].permute(1, 0, 3, 2).double() for t in tokens)
    A, D, bias = (t.unflatten(0, (groups, -1)).double() for t in (A, D, bias))
    y, state = reference_scan(x, delta, A, B, C, D, bias, None, softplus)
    return y.permute(1, 0, 3, 2).flatten(1, 2).to(u.dtype), state.transpose(0, 1).flatten(1, 2)


def fwd(u, delta, A, B, C, D, z, bias, softplus):
    assert z is None and B.ndim == C.ndim == 4 and u.shape == delta.shape
    assert all(t.dtype == u.dtype and t.is_contiguous() for t in (u, delta, B, C))
    assert all(t.dtype == torch.float32 for t in (A, D, bias))
    stops = range(CHUNK, u.shape[2] + CHUNK, CHUNK)
    runs = [_scan(u, delta, A, B, C, D, bias, softplus, stop) for stop in stops]
    states = torch.stack([state for _, state in runs], 2).float()
    return [runs[-1][0], torch.stack([torch.zeros_like(states), states], -1).flatten(-2)]


def bwd(u, delta, A, B, C, D, z, bias, dout, x, out, dz, softplus, recompute_out_z):
    assert dout.dtype == u.dtype and dout.is_contiguous() and x.is_contiguous()
    _, saved = fwd(u, delta, A, B, C, D, z, bias, softplus)
    torch.testing.assert_close(x[..., 1::2], saved[..., 1::2], rtol=0, atol=0, equal_nan=True)
    leaves = [t.detach().requires_grad_() for t in (u, delta, A, B, C, D, bias)]
    # An operator runs below autograd, which this stand-in needs.
    no_exclusions = torch._C.DispatchKeySet(torch._C.DispatchKey.Undefined)
    included = torch._C._dispatch_tls_local_include_set()
    with torch._C._ForceDispatchKeyGuard(included, no_exclusions), torch.enable_grad():
        return list(torch.autograd.grad(_scan(*leaves, softplus)[0], leaves, dout))
