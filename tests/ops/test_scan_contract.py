"""What every back end must do."""

from functools import partial

import numpy as np
import pytest
import torch

from mmseg_mamba.ops import scan_orders, selective_scan
from mmseg_mamba.ops.scan import torch_scan

from .reference import (
    assert_all_close,
    in_float64,
    outputs_and_gradients,
    random_inputs,
    random_order,
    reference_scan,
)


def run(backend, inputs, order=None, summed=False, **options):
    order = None if order is None else order.to(backend.device)
    scan = partial(selective_scan, order=order, backend=backend.name, **options)
    moved = {name: tensor.to(backend.device) for name, tensor in inputs.items()}
    return outputs_and_gradients(scan, moved, summed)


def check(backend, inputs, order=None, summed=False, tolerance=1e-4, **options):
    reference = partial(reference_scan, order=order, **options)
    expected = outputs_and_gradients(reference, in_float64(inputs), summed)
    got = run(backend, inputs, order, summed, **options)
    assert_all_close(got, expected, tolerance)
    return got


def skip_if_interpreted(backend):
    if backend == ("triton", "cpu"):
        pytest.skip("too large for Triton's interpreter")


@pytest.mark.parametrize(
    ("shape", "shared", "order", "summed"),
    [
        pytest.param((1, 1, 1, 1, 1), True, None, False, id="length 1"),
        pytest.param((1, 2, 63, 35, 1), True, None, False, id="under a chunk"),
        pytest.param((2, 2, 64, 3, 1), False, None, False, id="own tokens"),
        pytest.param((1, 1, 193, 4, 3), True, random_order(1, 193), False, id="four chunks"),
        pytest.param(
            (2, 1, 91, 20, 2),
            True,
            scan_orders(["columns", "rows_reversed"], 7, 13),
            True,
            id="20 channels on 7x13",
        ),
    ],
)
def test_output_and_gradients_match_a_float64_loop(backend, shape, shared, order, summed):
    check(backend, random_inputs(*shape, shared=shared), order, summed)


@pytest.mark.parametrize("shape", [(4, 3, 500, 70, 16), (1, 1, 2200, 48, 5), (3, 1, 128, 16, 64)])
def test_larger_scans_match_a_float64_loop(backend, shape):
    skip_if_interpreted(backend)
    check(backend, random_inputs(*shape), random_order(shape[0], shape[2]), summed=True)


@pytest.mark.parametrize("backend", ["triton"], indirect=True)
def test_blocks_of_channels_may_add_up_in_any_order(backend):
    torch.use_deterministic_algorithms(False)
    check(backend, random_inputs(1, 1, 66, 70, 2))


def test_without_softplus_skip_or_bias(backend):
    inputs = random_inputs(1, 1, 70, 5, 2)
    del inputs["D"], inputs["delta_bias"]
    inputs["delta"] = inputs["delta"].abs() / 4
    check(backend, inputs, delta_softplus=False)


@pytest.mark.parametrize("bias", [-14.0, 30.0])
def test_tiny_and_huge_steps_keep_their_precision(backend, bias):
    inputs = random_inputs(1, 1, 70, 5, 2)
    del inputs["D"]
    inputs["delta_bias"].fill_(bias)
    inputs["A"] /= 100
    check(backend, inputs)


def test_a_plan_serves_only_the_layout_that_it_was_made_for(backend):
    def unaligned(tensor):
        return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)

    def sliced(tensor):
        return torch.cat([tensor, tensor], -1)[..., tensor.shape[-1] :]

    inputs = {name: t.to(backend.device) for name, t in random_inputs(2, 2, 5, 16, 2).items()}
    for laid_out in torch.clone, unaligned, sliced, torch.clone:
        check(backend, {name: laid_out(tensor) for name, tensor in inputs.items()})
    check(backend, inputs, summed=True)


def test_saved_tensors_may_come_back_with_other_strides(backend):
    def transposed_in_memory(tensor):
        return tensor.transpose(0, -1).contiguous().transpose(0, -1)

    with torch.autograd.graph.saved_tensors_hooks(torch.clone, transposed_in_memory):
        got = run(backend, inputs := random_inputs(1, 1, 70, 3, 2))
    assert_all_close(got, outputs_and_gradients(reference_scan, in_float64(inputs)))


def test_the_output_may_be_changed_in_place(backend):
    def doubled(**inputs):
        y, last_state = selective_scan(**inputs, backend=backend.name)
        return y.mul_(2), last_state

    inputs = {name: t.to(backend.device) for name, t in random_inputs(1, 1, 5, 3, 2).items()}
    assert torch.equal(outputs_and_gradients(doubled, inputs)["x"], 2 * run(backend, inputs)["x"])


def test_transposed_inputs(backend):
    inputs = random_inputs(2, 1, 9, 5, 2)
    check(backend, {name: tensor.mT.contiguous().mT for name, tensor in inputs.items()})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_tokens_keep_their_type(backend, dtype):
    inputs = random_inputs(1, 1, 70, 5, 2)
    inputs |= {name: inputs[name].to(dtype) for name in ("x", "delta", "B", "C")}
    got = check(backend, inputs, tolerance=4 * torch.finfo(dtype).eps)
    assert (got["y"].dtype, got["last_state"].dtype) == (dtype, torch.float32)
    assert all(got[name].dtype == tensor.dtype for name, tensor in inputs.items())


def test_a_state_beyond_float16_stays_finite(backend):
    skip_if_interpreted(backend)
    if backend == ("mamba-ssm", "cpu"):
        pytest.skip("the stand-in has no precision of its own")
    ones = torch.ones(1, 1, 16384, 2, dtype=torch.float16, device=backend.device)
    A = torch.full((1, 2, 2), -1e-7, device=backend.device)
    with torch.autocast(backend.device, torch.float16):
        y, state = selective_scan(1000 * ones, ones, A, ones, ones / 1024, backend=backend.name)
    assert y.isfinite().all()
    assert state.mean().item() == pytest.approx(16384 * 1000 * 1.3133, rel=0.01)


def test_inference_gives_what_training_gives(backend):
    inputs = {name: t.to(backend.device) for name, t in random_inputs(1, 1, 130, 3, 1).items()}
    with torch.inference_mode():
        y, last_state = selective_scan(**inputs, backend=backend.name)
    trained = run(backend, inputs)
    assert torch.equal(y, trained["y"]) and torch.equal(last_state, trained["last_state"])


def test_the_same_inputs_give_the_same_bits(backend):
    skip_if_interpreted(backend)
    if backend.name == "mamba-ssm":
        pytest.skip("its backward pass adds with atomics")
    inputs = random_inputs(1, 1, 300, 100, 8)
    first, second = run(backend, inputs), run(backend, inputs)
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_nan_is_not_swallowed(backend):
    inputs = random_inputs(1, 1, 5, 2, 1)
    inputs["delta"][0, 0, 2, 0] = torch.nan
    y = run(backend, inputs)["y"][0, 0]
    assert y[2:, 0].isnan().all() and y[:, 1].isfinite().all()


@pytest.mark.parametrize("backend", ["torch"], indirect=True)
def test_the_state_crosses_slabs(backend, monkeypatch):
    monkeypatch.setattr(torch_scan, "_SLAB_ELEMENTS", 2 * 64 * 6)
    check(backend, random_inputs(1, 1, 330, 3, 2), random_order(1, 330))


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("backend", ["numba"], indirect=True)
def test_any_number_of_threads_and_torch_keeps_its_own(backend, threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        check(backend, random_inputs(1, 1, 70, 50, 2))
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


@pytest.mark.huge
@pytest.mark.parametrize("backend", ["numba", "triton"], indirect=True)
def test_offsets_past_two_to_the_31(backend):
    skip_if_interpreted(backend)
    torch.use_deterministic_algorithms(False)
    batch, length, channels = 1025, 1024, 2048
    small = {k: t.to(backend.device) for k, t in random_inputs(1, 1, length, channels, 1).items()}
    # Untouched zero pages take no memory, so only the output is resident.
    tokens = torch.from_numpy(np.zeros((1, batch, length, channels), np.float32))
    tokens = tokens.to(backend.device)
    tokens[:, -1:] = small["x"]
    B, C = (small[name].expand(1, batch, -1, -1) for name in "BC")
    y, _ = selective_scan(tokens, tokens, small["A"], B, C, backend=backend.name)
    alone, _ = selective_scan(
        small["x"], small["x"], small["A"], small["B"], small["C"], backend=backend.name
    )
    assert y.numel() > 2**31
    # A GPU cuts a lone sequence into segments, which rounds differently.
    assert_all_close({"y": y[:, -1:]}, {"y": alone.double().cpu()}, 1e-5 * y.is_cuda)
