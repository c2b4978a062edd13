import pytest
import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch.testing import assert_close

from mmseg_mamba import Predictor
from mmseg_mamba.inference.optimize.fold import fold_norms
from mmseg_mamba.model_file import read_checkpoint
from mmseg_mamba.models import backbones, layers
from mmseg_mamba.models.parts import count_parameters
from mmseg_mamba.ops import scan_orders
from mmseg_mamba.testing.complexity import count_macs

from ..helpers import WATER_YAML, make_folder, run
from ..ops.test_chunked_scan import loop
from .test_layers import scrambled
from .test_networks import build

PAPER = "ldmnet/ldmnet-{}_1xb2-300k_mastr1325-512x512"


def test_sizes():
    assert count_parameters(build(PAPER.format("s"))) == pytest.approx(12.53e6, rel=0.1)
    assert count_macs(build(PAPER.format("s")).eval(), 3, 1024, 2048) == pytest.approx(
        32.9e9, rel=0.1
    )
    assert count_parameters(build(PAPER.format("l"))) == pytest.approx(27e6, rel=0.02)


def test_table_1():
    def rows(branch):
        return [
            (c.in_channels, c.kernel_size[0], c.stride[0], c.dilation[0])
            for c in (m.conv for m in branch)
        ]

    assert [rows(branch) for branch in backbones.LDMBackbone(cross_divisor=1).cross.values()] == [
        [(64, 3, 2, 1), (256, 3, 2, 2), (512, 1, 1, 1)],
        [(64, 3, 2, 1), (256, 3, 2, 1), (512, 3, 2, 2), (1024, 1, 1, 1)],
        [(128, 3, 2, 1), (512, 3, 2, 2), (1024, 1, 1, 1)],
        [(64, 3, 1, 1), (256, 1, 1, 1)],
    ]


def test_eq_1():
    net, image = backbones.LDMBackbone(channels=8).eval(), torch.randn(1, 3, 256, 256)
    to_low4, to_low5, low_to_low5, to_high5 = net.cross.values()
    high3, low3 = net.high3(net.stem(image)), net.low3(net.stem(image))
    low4 = to_low4(high3) + net.low4(low3)
    high4 = F.interpolate(net.low4_to_high4(low4), 32, mode="bilinear") + net.high4(high3)
    low5 = low_to_low5(low3) + to_low5(high4) + net.low5(low4)
    expected = high3, to_high5(high3) + net.high5(high4), low5, net.low6(low5)
    assert_close(net(image), expected, rtol=1e-3, atol=1e-3)
    assert [tuple(x.shape[1:3]) for x in expected] == [(16, 32), (32, 32), (128, 4), (128, 2)]


def test_eq_2_to_6():
    ram, (x, y) = scrambled(layers.RecombineAttention(8)), torch.randn(2, 2, 8, 5, 7)
    z_h, z_w = (x + y).mean(3, keepdim=True), (x + y).amax(2, keepdim=True)
    f_h, f_w = ram.encode(torch.cat([z_h, z_w.mT], 2)).split([5, 7], 2)
    gate = torch.sigmoid(ram.by_row(f_h) * ram.by_column(f_w.mT))
    assert_close(ram(x, y), gate * x + (1 - gate) * y)


def test_the_mixer_is_mamba_ssms_mamba2():
    mixer = scrambled(layers.Mamba2Mixer(16, d_state=4, headdim=8, ngroups=2))
    assert {name: tuple(value.shape) for name, value in mixer.state_dict().items()} == {
        "in_proj.weight": (84, 16),
        "conv1d.weight": (48, 1, 4),
        "conv1d.bias": (48,),
        "dt_bias": (4,),
        "A_log": (4,),
        "D": (4,),
        "norm.weight": (32,),
        "out_proj.weight": (16, 32),
    }
    tokens = torch.randn(2, 70, 16)
    z, xBC, dt = mixer.in_proj(tokens).split([32, 48, 4], -1)
    xBC = F.silu(F.conv1d(xBC.mT, *mixer.conv1d.parameters(), padding=3, groups=48)[..., :70]).mT
    x, B, C = (
        t.unflatten(2, (n, -1)) for t, n in zip(xBC.split([32, 8, 8], -1), (4, 2, 2), strict=True)
    )
    y = loop(x, dt, -mixer.A_log.exp(), B, C, mixer.D, mixer.dt_bias).flatten(2) * F.silu(z)
    y = y.unflatten(2, (2, 16))
    y = (y / (y.square().mean(-1, keepdim=True) + 1e-5).sqrt()).flatten(2) * mixer.norm.weight
    assert_close(mixer(tokens), mixer.out_proj(y), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("orders", [["hilbert"], ["rows", "columns_reversed", "diagonals"]])
def test_maps_are_stacked_coarse_first_and_folded_back(orders):
    fusion = scrambled(layers.FeatureFusionMamba(16, orders))
    maps = [torch.randn(2, 16, *size) for size in ((1, 2), (2, 3), (5, 7))]
    update = torch.zeros(2, 35, 16)
    for name in orders:
        visits = [scan_orders([name], *x.shape[2:])[0] for x in maps]
        tokens = torch.cat([x.flatten(2).mT[:, v] for x, v in zip(maps, visits, strict=True)], 1)
        update[:, visits[-1]] += fusion.mixer(fusion.norm(tokens))[:, -35:] / len(orders)
    assert_close(fusion(maps), maps[-1] + update.mT.unflatten(2, (5, 7)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", [PAPER.format("s"), "quick/ldmnet"])
def test_at_2048x1024_the_first_and_last_fine_tokens_depend_on_the_coarsest(name):
    """Those lie 512 tokens before the first fine one, far beyond the convolution's reach."""

    def changes(**options):
        fusion = build(name, **options).neck.scan
        width = len(fusion.norm.weight)
        maps = [torch.randn(1, width, 8 * n, 16 * n) for n in (1, 2, 16)]
        other_scene = torch.randn(1, width, 1, 1).expand_as(maps[0])
        with torch.no_grad():
            before, after = fusion(maps), fusion([other_scene, *maps[1:]])
        ends = scan_orders(["hilbert"], 128, 256)[0, [0, -1]]
        return (after - before).flatten(2)[0, :, ends].abs().amax(0)

    assert (changes() > 1e-5).all()
    assert changes(**{"neck.scan.mixer.memory": None})[1] < 1e-7


@pytest.mark.parametrize(("memory", "least", "most"), [(None, 0, 0.15), (1024, 0.3, 3)])
def test_with_a_memory_the_state_matters_from_the_start(memory, least, most):
    mixer = layers.Mamba2Mixer(64, d_state=8, expand=1, headdim=16, memory=memory)
    tokens = torch.randn(2, 1, 64) + torch.randn(2, 1024, 64)
    with torch.no_grad():
        whole = mixer(tokens)
        mixer.dt_bias.fill_(-30)  # nothing enters the state
        assert least < (whole - mixer(tokens)).norm() / whole.norm() < most


def test_a_contrast_convolution_damps_flat_colour_and_folds_into_a_plain_one():
    conv, flat = (
        layers.ContrastConv(3, 4, 3, bias=False),
        torch.randn(1, 3, 1, 1).repeat(1, 1, 3, 3),
    )
    assert_close(conv(flat), F.conv2d(flat, conv.weight) / 20)
    picture = torch.randn(1, 3, 5, 6)
    expected = conv(picture)
    assert type(fold_norms(conv)) is torch.nn.Conv2d
    assert_close(conv(picture), expected)


def test_trains_with_a_block_from_outside_the_package(tmp_path):
    @MODELS.register_module(force=True)
    class RunningMean(torch.nn.Linear):
        def __init__(self, channels):
            super().__init__(channels, channels)
            torch.nn.init.zeros_(self.weight)

        def forward(self, tokens):
            return super().forward(tokens.cumsum(1) / tokens.shape[1])

    data = make_folder(tmp_path / "data", yaml=WATER_YAML + "resize: [64, 64]")
    options = ["model.neck.scan.mixer._delete_=True", "model.neck.scan.mixer.type=RunningMean"]
    options += ["train_cfg.max_iters=3"]
    assert (
        run(
            "train",
            "quick/ldmnet",
            "--data",
            data,
            "--work-dir",
            tmp_path,
            "--cfg-options",
            *options,
        )
        == 0
    )
    assert read_checkpoint(tmp_path / "model.pth")[1]["neck.scan.mixer.weight"].any()
    assert isinstance(
        Predictor(tmp_path / "model.pth").backend.network.neck.scan.mixer, RunningMean
    )
