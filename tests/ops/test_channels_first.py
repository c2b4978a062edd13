import inspect
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from mmseg_mamba.ops import dispatch, selective_scan_fn

from .reference import assert_all_close, in_float64, outputs_and_gradients


def channels_first_loop(u, delta, A, B, C, D, z, delta_bias):
    step = F.softplus(delta + delta_bias[:, None])
    B, C = (t if t.ndim == 4 else t[:, None] for t in (B, C))
    B, C = (t.repeat_interleave(u.shape[1] // t.shape[1], 1) for t in (B, C))
    h, y = 0, []
    for t in range(u.shape[2]):
        h = torch.exp(step[..., t, None] * A) * h + (step * u)[..., t, None] * B[..., t]
        y.append((h * C[..., t]).sum(-1))
    return (torch.stack(y, -1) + D[:, None] * u) * F.silu(z), h


def make_inputs(B_groups=(), C_groups=(), batch=2, state=4, channels=18, length=67):
    torch.manual_seed(0)
    return dict(
        u=torch.randn(batch, channels, length),
        delta=torch.randn(batch, channels, length),
        A=-torch.rand(channels, state),
        B=torch.randn(batch, *B_groups, state, length),
        C=torch.randn(batch, *C_groups, state, length),
        D=torch.randn(channels),
        z=torch.randn(batch, channels, length),
        delta_bias=torch.randn(channels),
    )


scan = partial(selective_scan_fn, delta_softplus=True, return_last_state=True)


@pytest.mark.parametrize("groups", [((), ()), ((3,), (3,)), ((2,), (3,)), ((), (6,))])
@pytest.mark.parametrize("channels_last", [False, True])
def test_matches_a_float64_loop(groups, channels_last, nan_filled_buffers):
    inputs = make_inputs(*groups)
    if channels_last:
        inputs |= {name: inputs[name].mT.contiguous().mT for name in ("u", "delta", "B", "C")}
    got = outputs_and_gradients(scan, inputs)
    assert_all_close(got, outputs_and_gradients(channels_first_loop, in_float64(inputs)))


def test_every_back_end_takes_a_slice_with_its_channels_outermost(backend, monkeypatch):
    monkeypatch.setenv("MMSEG_MAMBA_SCAN", backend.name)
    inputs = make_inputs(state=2, channels=33, length=70)
    moved = {name: tensor.to(backend.device) for name, tensor in inputs.items()}
    moved["u"] = moved["u"].transpose(0, 1).repeat(2, 1, 1).transpose(0, 1)[:, 33:]
    got = outputs_and_gradients(scan, moved)
    assert_all_close(got, outputs_and_gradients(channels_first_loop, in_float64(inputs)))
    assert got["y"].is_contiguous()


def test_has_mamba_ssms_signature_and_a_contiguous_result():
    names = "u delta A B C D z delta_bias delta_softplus return_last_state"
    assert list(inspect.signature(selective_scan_fn).parameters) == names.split()
    u, delta, A, B, C, *_ = make_inputs().values()
    assert selective_scan_fn(u, delta.abs(), A, B, C).is_contiguous()


@pytest.mark.skipif(not dispatch.TRACEABLE, reason="needs torch 2.4")
def test_compiles_without_a_graph_break():
    compiled = torch.compile(selective_scan_fn, fullgraph=True, backend="aot_eager")
    inputs = make_inputs((3,), (3,))
    got = outputs_and_gradients(partial(compiled, **scan.keywords), inputs)
    assert_all_close(got, outputs_and_gradients(scan, inputs), 1e-6)


def test_the_gate_is_applied_in_float32():
    inputs = make_inputs()
    inputs |= {name: inputs[name].bfloat16() for name in ("u", "delta", "B", "C", "z")}
    ungated, _ = scan(**inputs | {"z": None, "u": inputs["u"].float()})
    assert torch.equal(scan(**inputs)[0], (ungated * F.silu(inputs["z"])).bfloat16())


def test_constant_B_is_refused():
    with pytest.raises(ValueError, match="B and C"):
        selective_scan_fn(**make_inputs() | {"B": torch.ones(18, 4)})


def test_every_back_end_serves_it(backend, monkeypatch):
    monkeypatch.setenv("MMSEG_MAMBA_SCAN", backend.name)
    inputs = make_inputs((2,), (2,), batch=1, state=1)
    got = outputs_and_gradients(scan, {name: t.to(backend.device) for name, t in inputs.items()})
    assert got["y"].is_contiguous()
    assert_all_close(got, outputs_and_gradients(channels_first_loop, in_float64(inputs)))
