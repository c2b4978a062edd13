from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from mmseg_mamba.ops import chunked_scan

from .reference import assert_all_close, in_float64, outputs_and_gradients


def loop(x, delta, A, B, C, D, delta_bias):
    step = F.softplus(delta + delta_bias)
    B, C = (t.repeat_interleave(x.shape[2] // t.shape[2], 2) for t in (B, C))
    h, y = 0, []
    for x_t, step_t, B_t, C_t in zip(*(t.unbind(1) for t in (x, step, B, C)), strict=True):
        fed = (step_t[..., None] * x_t)[..., None] * B_t[:, :, None]
        h = torch.exp(step_t * A)[..., None, None] * h + fed
        y.append((h * C_t[:, :, None]).sum(-1) + D[:, None] * x_t)
    return torch.stack(y, 1)


def make_inputs(batch, length, heads, head_size, groups, state):
    return dict(
        x=torch.randn(batch, length, heads, head_size),
        delta=torch.randn(batch, length, heads),
        A=-torch.logspace(-3, 1, heads),  # from a memory of thousands of tokens to a few
        B=torch.randn(batch, length, groups, state),
        C=torch.randn(batch, length, groups, state),
        D=torch.randn(heads),
        delta_bias=torch.randn(heads) - 2,
    )


def results(scan, inputs):
    return outputs_and_gradients(lambda **tensors: (scan(**tensors), torch.ones(1)), inputs)


@pytest.fixture
def scan(backend):
    def run(**tensors):
        moved = {name: tensor.to(backend.device) for name, tensor in tensors.items()}
        return chunked_scan(**moved, backend=backend.name)

    return run


@pytest.mark.parametrize("shape", [(1, 1, 1, 1, 1, 1), (1, 63, 4, 5, 2, 2), (2, 130, 2, 3, 1, 1)])
def test_output_and_gradients_match_a_float64_loop(scan, shape):
    inputs = make_inputs(*shape)
    assert_all_close(results(scan, inputs), results(loop, in_float64(inputs)))


@pytest.mark.parametrize("name", ["numba", "torch"])
def test_more_chunks_than_a_chunk_has_tokens(name):
    inputs = make_inputs(1, 64 * 64 + 70, 4, 3, 2, 4)
    got = results(partial(chunked_scan, backend=name), inputs)
    assert_all_close(got, results(loop, in_float64(inputs)))


@pytest.mark.parametrize("name", ["numba", "torch"])
def test_what_is_kept_for_backward_grows_in_step_with_the_length(name):
    def saved(length):
        inputs = {k: t.requires_grad_() for k, t in make_inputs(1, length, 2, 4, 1, 4).items()}
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), int):
            chunked_scan(**inputs, backend=name)
        return sum(sizes)

    assert saved(330_000) < 10.1 * saved(33_000)


@pytest.mark.parametrize("name", ["numba", "torch"])
def test_float16_with_a_state_beyond_its_range(name):
    ones = torch.ones(1, 16384, 1, 1, dtype=torch.float16)
    A, D = torch.tensor([-1e-7]), torch.zeros(1)
    with torch.autocast("cpu", torch.bfloat16):
        y = chunked_scan(1000 * ones, ones[..., 0], A, ones, ones / 1024, D, D, backend=name)
    assert y.dtype == torch.float16
    assert y[0, -1].item() == pytest.approx(16 * 1000 * 1.3133, rel=0.01)


def test_a_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="shapes"):
        chunked_scan(**make_inputs(1, 5, 3, 2, 2, 2))


def test_it_runs_under_checkpointing_and_after_a_nan(scan):
    inputs = make_inputs(1, 9, 2, 3, 1, 2)
    assert scan(**inputs | {"x": inputs["x"] * torch.nan}).isnan().all()
    got = results(partial(checkpoint, scan, use_reentrant=False), inputs)
    assert_all_close(got, results(loop, in_float64(inputs)))
