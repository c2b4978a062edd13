import pytest
import torch
import torch.nn.functional as F

from mmseg_mamba.ops import causal_conv_silu
from mmseg_mamba.ops.causal_conv import operator

from .reference import assert_all_close, in_float64, outputs_and_gradients

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def by_triton(*tensors):
    pytest.importorskip("triton")
    from mmseg_mamba.ops.causal_conv.triton_conv import CausalConvolution

    return CausalConvolution.apply(*tensors)


def as_mamba_does(tokens, weight, bias):
    out = F.conv1d(tokens.mT, weight, bias, padding=weight.shape[2] - 1, groups=len(bias))
    return F.silu(out[..., : tokens.shape[1]]).mT


@pytest.mark.parametrize("convolve", [causal_conv_silu, operator._by_shifts, by_triton])
@pytest.mark.parametrize(
    ("length", "channels", "width", "skipped", "dtype"),
    [
        (1, 3, 4, 0, torch.float32),
        (131, 70, 4, 8, torch.float32),
        (9, 8, 3, 1, torch.float32),
        (40, 16, 2, 16, torch.float16),
    ],
)
def test_every_form_matches_conv1d(
    convolve, length, channels, width, skipped, dtype, nan_filled_buffers
):
    inputs = dict(
        wide=torch.randn(2, length, skipped + channels).to(dtype),
        weight=torch.randn(channels, 1, width).to(dtype),
        bias=torch.randn(channels).to(dtype),
    )

    def results(function, inputs):
        def of_a_slice(wide, weight, bias):
            return function(wide[..., skipped:], weight, bias), torch.ones(1)

        return outputs_and_gradients(of_a_slice, inputs)

    got = results(convolve, {name: tensor.to(DEVICE) for name, tensor in inputs.items()})
    tolerance = max(1e-5, 4 * torch.finfo(dtype).eps)
    assert_all_close(got, results(as_mamba_does, in_float64(inputs)), tolerance)


def test_the_kernel_refuses_a_weight_of_other_channels():
    with pytest.raises(ValueError, match="does not fit"):
        by_triton(torch.ones(1, 5, 8), torch.ones(4, 1, 4), torch.ones(4))


def test_a_kernel_that_is_wrong_on_this_card_is_not_used(monkeypatch):
    pytest.importorskip("triton")
    works = operator._triton_works.__wrapped__
    assert works(torch.device(DEVICE))
    monkeypatch.setattr(operator, "_by_shifts", lambda *tensors: as_mamba_does(*tensors) + 1)
    with pytest.warns(UserWarning, match="without Triton"):
        assert not works(torch.device(DEVICE))
