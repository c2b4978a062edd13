"""The operator around the back ends: tracing, checks and memory."""

from functools import partial

import pytest
import torch

from mmseg_mamba.ops import dispatch, scan_orders, selective_scan
from mmseg_mamba.ops.scan import numba_scan, operator

from .reference import assert_all_close, outputs_and_gradients, random_inputs, random_order

traceable = pytest.mark.skipif(not dispatch.TRACEABLE, reason="needs torch 2.4")


@traceable
@pytest.mark.parametrize("channels_first", [False, True])
def test_opcheck(channels_first):
    tensors = list(random_inputs(2, 2, 70, 5, 3, shared=not channels_first).values())
    if channels_first:
        tensors = [t.permute(1, 0, 3, 2) if t.ndim == 4 else t.flatten(0, 1) for t in tensors]
        tensors[:2] = (tokens.flatten(1, 2) for tokens in tensors[:2])
    tensors = [tensor.contiguous().requires_grad_() for tensor in tensors]
    arguments = (
        *tensors,
        None if channels_first else random_order(2, 70),
        channels_first,
        True,
        "auto",
        True,
    )
    assert set(torch.library.opcheck(operator.SCAN_OPERATOR, arguments).values()) == {"SUCCESS"}


@traceable
def test_one_graph_serves_every_size_with_the_same_gradients():
    def scan(height, width, **inputs):
        return selective_scan(**inputs, order=scan_orders(["columns", "rows"], height, width))

    compiled = torch.compile(scan, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for height, width in (7, 13), (11, 21):
            inputs = random_inputs(2, 3, height * width, 5, 4)
            got = outputs_and_gradients(partial(compiled, height, width), inputs)
            assert_all_close(got, outputs_and_gradients(partial(scan, height, width), inputs), 0)


def test_the_path_for_old_torch_gives_the_same_gradients(monkeypatch):
    inputs = random_inputs(2, 1, 70, 5, 3)
    expected = outputs_and_gradients(selective_scan, inputs)
    monkeypatch.setattr(operator, "_scan", operator._ScanGradient.apply)
    monkeypatch.setattr(operator, "is_eager", lambda tensor: False)
    assert_all_close(outputs_and_gradients(selective_scan, inputs), expected, 0)


def test_new_sizes_compile_no_new_kernel():
    for side in range(1, 11):
        inputs = random_inputs(side % 3 + 1, side % 2 + 1, side * side, side, side)
        outputs_and_gradients(selective_scan, inputs)
    assert len(numba_scan._forward.signatures) == len(numba_scan._backward.signatures) == 1


def test_nothing_of_length_x_channels_x_state_is_saved():
    inputs = {name: t.requires_grad_() for name, t in random_inputs(1, 1, 1024, 32, 16).items()}
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), lambda t: t):
        selective_scan(**inputs)
    assert max(sizes) == inputs["x"].numel()


def test_an_empty_batch():
    got = outputs_and_gradients(selective_scan, random_inputs(2, 0, 9, 4, 2))
    assert got["y"].shape == (2, 0, 9, 4) and not got["A"].any()


@pytest.mark.parametrize("name", ["x", "A", "B", "C", "D", "delta_bias"])
def test_a_wrong_shape_is_named(name):
    inputs = random_inputs(2, 2, 9, 4, 2)
    inputs[name] = inputs[name][:, :1]
    with pytest.raises(ValueError, match=f"{name.removeprefix('delta_')} must be"):
        selective_scan(**inputs)


@pytest.mark.parametrize("order", [[0, 1, 3], [0, 1, -1], [0, 1, 1], [0.0, 1.0, 2.0]])
def test_an_order_must_be_a_permutation(order):
    with pytest.raises(ValueError, match="every token's index once"):
        selective_scan(**random_inputs(1, 1, 3, 4, 2), order=torch.tensor([order]))


def test_derivatives_that_it_lacks_raise():
    x, B = torch.randn(1, 1, 5, 3), torch.randn(1, 1, 5, 2)

    def scan(x):
        return selective_scan(x, x, -torch.ones(1, 3, 2), B, B)[0].sum()

    with pytest.raises(NotImplementedError):
        torch.func.jvp(scan, (x,), (x,))
    (slope,) = torch.autograd.grad(scan(x.requires_grad_()), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        (slope.sum() + x.sum()).backward()
