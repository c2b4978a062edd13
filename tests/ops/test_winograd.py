import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mmseg_mamba.inference.optimize import fused_conv
from mmseg_mamba.ops.cpu.onednn import has_onednn
from mmseg_mamba.ops.cpu.winograd import Winograd

pytestmark = pytest.mark.usefixtures("nan_filled_buffers")


def exactly(conv, x):
    bias = None if conv.bias is None else conv.bias.double()
    return F.conv2d(x.double(), conv.weight.double(), bias, padding=1).detach()


def assert_close(got, expected):
    assert got.shape == expected.shape
    assert (got - expected).abs().max() <= 1e-5 * expected.abs().max()


@pytest.mark.parametrize("seed", range(24))
def test_any_map_gives_what_a_float64_convolution_does(seed):
    torch.manual_seed(seed)
    batch, before, after = torch.randint(1, 4, (3,)).tolist()
    height, width = torch.randint(1, 30, (2,)).tolist()
    conv = nn.Conv2d(16 * before, 16 * after, 3, padding=1, bias=seed % 2 == 0)
    x, addend = (torch.randn(batch, 16 * each, height, width) for each in (before, after))
    assert_close(Winograd(conv)(x), exactly(conv, x))
    assert_close(Winograd(conv)(x, addend, relu=True), (exactly(conv, x) + addend).relu())


def test_an_image_has_the_same_bits_alone_and_in_a_batch():
    convolve, x = Winograd(nn.Conv2d(32, 16, 3, padding=1)), torch.randn(3, 32, 17, 21)
    assert torch.equal(convolve(x)[1:2], convolve(x[1:2]))


def test_maps_of_another_shape_are_refused():
    convolve, x = Winograd(nn.Conv2d(32, 16, 3, padding=1)), torch.randn(1, 32, 8, 8)
    with pytest.raises(ValueError, match="16 channels"):
        convolve(x[:, :16])
    with pytest.raises(RuntimeError, match="size"):
        convolve(x, x[:, :16, :4])


@pytest.mark.parametrize(
    "change",
    [
        {"kernel_size": (3, 1)}, {"stride": 2}, {"padding": 0}, {"dilation": 2}, {"groups": 2},
        {"padding_mode": "reflect"}, {"in_channels": 24}, {"out_channels": 8},
    ],
    ids=str,
)  # fmt: skip
def test_other_convolutions_do_not_suit(change):
    plain = {"in_channels": 32, "out_channels": 32, "kernel_size": 3, "padding": 1}
    assert Winograd.suits(nn.Conv2d(**plain)) and not Winograd.suits(nn.Conv2d(**plain | change))


@pytest.mark.skipif(not has_onednn(), reason="needs oneDNN")
@pytest.mark.parametrize("side", [5, 18])
@pytest.mark.parametrize("activation", [nn.Identity, *fused_conv._Avx2Convolution.activations])
def test_the_fast_path_keeps_each_activation(activation, side):
    conv = nn.Conv2d(16, 16, 3, padding=1).requires_grad_(False)
    fused, x = fused_conv._Avx2Convolution(conv, torch.float32), 9 * torch.randn(2, 16, side, side)
    assert_close(fused.plus(x, x, relu=True), (exactly(conv, x) + x).relu())
    fused.take(activation())
    assert_close(fused(x), activation()(exactly(conv, x)))
