"""The scan as a float64 loop, and the comparison that every back end must pass."""

import torch
import torch.nn.functional as F


def reference_scan(x, delta, A, B, C, D=None, delta_bias=None, order=None, delta_softplus=True):
    directions, batch, length, channels = delta.shape
    x = x.expand_as(delta)
    outputs, last_states = [], []
    for k in range(directions):
        step = delta[k] if delta_bias is None else delta[k] + delta_bias[k]
        step = F.softplus(step) if delta_softplus else step
        h = torch.zeros(batch, channels, A.shape[-1], dtype=torch.float64)
        by_token = list(zip(*(t.unbind(1) for t in (x[k], step, B[k], C[k])), strict=True))
        y = [None] * length
        for token in range(length) if order is None else order[k].tolist():
            x_t, step_t, B_t, C_t = by_token[token]
            h = torch.exp(step_t[..., None] * A[k]) * h + (step_t * x_t)[..., None] * B_t[:, None]
            y[token] = (h * C_t[:, None]).sum(-1) + (0 if D is None else D[k] * x_t)
        outputs.append(torch.stack(y, 1))
        last_states.append(h)
    return torch.stack(outputs), torch.stack(last_states)


def random_inputs(directions, batch, length, channels, state, shared=True, seed=0):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(*shape, generator=generator)

    return dict(
        x=normal(1 if shared else directions, batch, length, channels),
        delta=normal(directions, batch, length, channels),
        # From nearly no decay to strong decay, so that both far and near tokens count.
        A=-torch.exp(2 * normal(directions, channels, state) - 1),
        B=normal(directions, batch, length, state),
        C=normal(directions, batch, length, state),
        D=normal(directions, channels),
        delta_bias=2 * normal(directions, channels) - 2,
    )


def random_order(directions, length):
    generator = torch.Generator().manual_seed(1)
    return torch.stack([torch.randperm(length, generator=generator) for _ in range(directions)])


def outputs_and_gradients(scan, inputs, summed=False):
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in inputs.items()}
    y, last_state = scan(**leaves)
    out = y.sum(0) if summed else y
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(2)).to(out)
    gradients = torch.autograd.grad(out, list(leaves.values()), weights)
    return {"y": y.detach(), "last_state": last_state.detach()} | dict(
        zip(leaves, gradients, strict=True)
    )


def in_float64(inputs):
    return {name: tensor.double().cpu() for name, tensor in inputs.items()}


def assert_all_close(got, expected, tolerance=1e-4):
    """Each tensor's largest error is within `tolerance` of its largest value."""
    assert got.keys() == expected.keys()
    for name, tensor in expected.items():
        assert got[name].shape == tensor.shape, name
        error = (got[name].double().cpu() - tensor).abs().max()
        assert error <= tolerance * tensor.abs().max() + 1e-6 * (not tensor.any()), (name, error)
