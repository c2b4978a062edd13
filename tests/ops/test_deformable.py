import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmseg_mamba.ops import deformable_sample
from mmseg_mamba.ops.deformable import operator

from .reference import assert_all_close, in_float64, outputs_and_gradients


@pytest.fixture
def device(backend, monkeypatch):
    """Sampling follows the scan's back end."""
    monkeypatch.setenv("MMSEG_MAMBA_SCAN", backend.name)
    assert operator._backend(torch.device(backend.device)) == backend.name
    return backend.device


each_kernel = pytest.mark.parametrize("backend", ["numba", "triton", "torch"], indirect=True)


def slow_sample(features, offsets, masks):
    """Eq. 23, pixel by pixel."""
    height, width = features.shape[2:]
    by_group = features.unflatten(1, (masks.shape[1], -1))
    out = torch.zeros_like(by_group)
    for n, g, k, row, column in itertools.product(*map(range, masks.shape)):
        x = column + k % 3 - 1 + offsets[n, g, k, 0, row, column]
        y = row + k // 3 - 1 + offsets[n, g, k, 1, row, column]
        for i, j in itertools.product(
            *((math.floor(v.item()), math.floor(v.item()) + 1) for v in (y, x))
        ):
            if 0 <= i < height and 0 <= j < width:
                weight = (1 - abs(y - i)) * (1 - abs(x - j)) * masks[n, g, k, row, column]
                out[n, g, :, row, column] += weight * by_group[n, g, :, i, j]
    return out.flatten(1, 2)


def make_inputs(batch, channels, groups, height, width):
    return dict(
        features=torch.randn(batch, channels, height, width),
        offsets=1.5 * torch.randn(batch, groups, 9, 2, height, width),
        masks=torch.rand(batch, groups, 9, height, width),
    )


def results(sample, inputs):
    return outputs_and_gradients(lambda **tensors: (sample(**tensors), torch.ones(1)), inputs)


@each_kernel
@pytest.mark.parametrize("shape", [(2, 6, 2, 3, 4), (1, 2, 2, 1, 1), (1, 37, 1, 2, 3)])
@pytest.mark.parametrize("deterministic", [False, True])
def test_output_and_all_gradients_match_the_equation(device, shape, deterministic):
    torch.use_deterministic_algorithms(deterministic, warn_only=True)
    inputs = make_inputs(*shape)
    got = results(deformable_sample, {name: t.to(device) for name, t in inputs.items()})
    assert_all_close(got, results(slow_sample, in_float64(inputs)))


@each_kernel
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_hits_the_right_pixels_of_a_wide_map(device, dtype):
    features = torch.randn(1, 2, 3, 2100, device=device, dtype=dtype, requires_grad=True)
    offsets = features.new_zeros(1, 1, 9, 2, 3, 2100)
    out = deformable_sample(features, offsets, 1 + offsets[:, :, :, 0])
    out.sum().backward()
    assert out.dtype == features.grad.dtype == dtype
    box = F.avg_pool2d(features.float(), 3, 1, 1, divisor_override=1)
    torch.testing.assert_close(out.float(), box, rtol=0.01, atol=0.01)


@each_kernel
def test_points_far_outside_add_nothing(device):
    inputs = {name: t.to(device) for name, t in make_inputs(1, 4, 2, 3, 5).items()}
    inputs["offsets"] = inputs["offsets"].sign() * 1e12
    got = results(deformable_sample, inputs)
    assert not any(got[name].any() for name in ("y", "features", "offsets", "masks"))


@pytest.mark.parametrize("backend", ["numba", "triton"], indirect=True)
def test_deterministic_mode_gives_the_same_bits(device):
    side = 64 if device == "cuda" else 4
    inputs = {name: t.to(device) for name, t in make_inputs(2, 16, 2, side, side).items()}
    first, second = (results(deformable_sample, inputs) for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("backend", ["triton"], indirect=True)
def test_a_gpu_kernel_with_wrong_gradients_is_passed_over(device, monkeypatch):
    monkeypatch.setattr(operator, "_triton_works", operator._triton_works.__wrapped__)
    monkeypatch.setattr(operator, "_backward", lambda features, points, *_: [features, points])
    with pytest.warns(UserWarning, match="without Triton"):
        assert operator._backend(torch.device(device)) == "torch"


@pytest.mark.skipif(torch.__version__ < "2.4", reason="needs traceable operators")
def test_opcheck():
    tensors = [t.requires_grad_() for t in operator._for_kernels(**make_inputs(2, 6, 2, 3, 4))]
    outcome = torch.library.opcheck(operator.SAMPLE_OPERATOR, (*tensors, "numba"))
    assert set(outcome.values()) == {"SUCCESS"}


@pytest.mark.skipif(torch.__version__ < "2.6", reason="needs the current ONNX exporter")
def test_exports_to_standard_onnx(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")

    class Sampler(torch.nn.Module):
        def forward(self, features, offsets, masks):
            return deformable_sample(features, offsets, masks)

    traced_on, other = (make_inputs(1, 4, 2, 5, 7) for _ in range(2))
    torch.onnx.export(Sampler().eval(), tuple(traced_on.values()), tmp_path / "s.onnx", dynamo=True)
    session = onnxruntime.InferenceSession(tmp_path / "s.onnx", providers=["CPUExecutionProvider"])
    (got,) = session.run(None, {name: tensor.numpy() for name, tensor in other.items()})
    np.testing.assert_allclose(got, deformable_sample(**other), atol=1e-5)


def test_a_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="shapes"):
        deformable_sample(**make_inputs(1, 5, 2, 3, 3))
