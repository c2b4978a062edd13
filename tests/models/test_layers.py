"""HyMambaNet's modules against the paper's equations, written out directly."""

import pytest
import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from torch.testing import assert_close

from mmseg_mamba.models import layers
from mmseg_mamba.models.layers.mamba_fusion import pool_to_bins

from ..ops.reference import reference_scan


@pytest.fixture
def x():
    return torch.randn(2, 8, 7, 13)


def scrambled(module):
    for parameter in module.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return module.eval()


def channel_attention(attention, x):
    return x * attention.gate(x.mean((2, 3)))[..., None, None]


@pytest.mark.parametrize("out_channels", [8, 12])
def test_eq_1_to_3(x, out_channels):
    block = scrambled(layers.EnhancedVGGBlock(8, out_channels))
    features = x
    for layer in block.convs:
        features = F.gelu(layer.bn(F.conv2d(features, layer.conv.weight, padding=1)))
    match = x if out_channels == 8 else F.conv2d(x, block.match.weight, block.match.bias)
    assert_close(block(x), channel_attention(block.attention, features) + match)


def test_dropout_drops_whole_channels_of_the_branch(x):
    untouched = (layers.EnhancedVGGBlock(8, 8, dropout=0.5)(x) == x).float().mean((2, 3))
    assert set(untouched.round(decimals=1).flatten().tolist()) == {0.0, 1.0}


def test_eq_4_and_5(x):
    assert layers.SkipEnhancer(8).alpha_logit.sigmoid() == 0.5
    skip = scrambled(layers.SkipEnhancer(8))
    refined = skip.refine(x)
    reduce, wide, _ = skip.spatial
    assert (reduce.kernel_size, wide.kernel_size) == ((1, 1), (7, 7))
    attended = channel_attention(skip.attention, refined * wide(reduce(refined)).sigmoid())
    alpha = skip.alpha_logit.sigmoid()
    assert_close(skip(x), alpha * attended + (1 - alpha) * x)


def test_eq_8(x):
    fusion = scrambled(layers.MambaFusion(8, depth=1))
    mamba = fusion.blocks[0](x.movedim(1, -1)).movedim(-1, 1)
    pyramid = [
        branch(F.adaptive_avg_pool2d(x, bins).movedim(1, -1)).movedim(-1, 1)
        for bins, branch in zip((1, 2, 3, 6), fusion.pooled, strict=True)
    ]
    pool = fusion.merge(torch.cat([F.interpolate(p, (7, 13), mode="bilinear") for p in pyramid], 1))
    assert_close(fusion(x), mamba + pool + fusion.residual_weight * x, rtol=1e-3, atol=1e-3)


def test_eq_9_and_10(x):
    enhancer = scrambled(layers.MultiScaleEnhancer(8))
    shares = enhancer.scale_logits.exp() / enhancer.scale_logits.exp().sum()
    branches = [
        share * F.conv2d(x, branch.weight, padding=rate, dilation=rate, groups=4)
        for share, branch, rate in zip(shares, enhancer.branches, (1, 2, 4, 8), strict=True)
    ]
    assert_close(enhancer(x), sum(branches) + x)


def test_eq_11_to_13(x):
    enhancer = scrambled(layers.FrequencyEnhancer(8))
    low = F.conv2d(x, enhancer.low.weight, padding=1, groups=8)
    high = F.conv2d(x, enhancer.high.weight, enhancer.high.bias)
    assert_close(enhancer(x), low + torch.sigmoid(enhancer.gate(torch.cat([low, high], 1))) * high)


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (6, 6), (16, 21)])
@pytest.mark.parametrize("bins", [1, 3, 6])
def test_pooling_is_torchs(size, bins):
    x = torch.randn(2, 3, *size)
    assert_close(
        pool_to_bins(x.movedim(1, -1), bins).movedim(-1, 1), F.adaptive_avg_pool2d(x, bins)
    )


def test_one_direction_is_mamba_ssms_module():
    mixer = scrambled(layers.MambaMixer(24, orders=["rows"])).double()
    assert {name: tuple(value.shape) for name, value in mixer.state_dict().items()} == {
        "in_proj.weight": (96, 24),
        "conv1d.weight": (48, 1, 4),
        "conv1d.bias": (48,),
        "x_proj.weight": (34, 48),
        "dt_proj.weight": (48, 2),
        "dt_proj.bias": (48,),
        "A_log": (48, 16),
        "D": (48,),
        "out_proj.weight": (24, 48),
    }
    tokens = torch.randn(2, 3, 5, 24).double()
    x, z = mixer.in_proj(tokens.flatten(1, 2)).chunk(2, -1)
    x = F.conv1d(x.mT, mixer.conv1d.weight, mixer.conv1d.bias, padding=3, groups=48)[..., :15]
    x = F.silu(x).mT
    step, B, C = mixer.x_proj(x).split([2, 16, 16], -1)
    step = F.linear(step, mixer.dt_proj.weight, mixer.dt_proj.bias)
    y, _ = reference_scan(*(t[None] for t in (x, step, -mixer.A_log.exp(), B, C, mixer.D)))
    expected = mixer.out_proj(y[0] * F.silu(z))
    assert_close(
        mixer(tokens).flatten(1, 2), expected, rtol=1e-4, atol=1e-4 * expected.max().item()
    )


def test_four_ways_let_every_token_see_every_other():
    tokens = torch.randn(1, 4, 5, 8, requires_grad=True)
    for orders, seen in (["rows"], 1), (layers.mamba.FOUR_WAY, 20):
        (gradient,) = torch.autograd.grad(
            layers.MambaMixer(8, orders)(tokens)[0, 0, 0].sum(), tokens
        )
        assert gradient.any(-1).sum() == seen


def test_the_step_bias_survives_an_init_cfg_for_linear_layers():
    parent = BaseModule(init_cfg=dict(type="TruncNormal", layer="Linear", std=0.02, bias=0.0))
    parent.inner = torch.nn.Sequential(layers.MambaMixer(64))
    parent.init_weights()
    steps = F.softplus(parent.inner[0].dt_proj.bias)
    assert 0.99e-3 < steps.min() < 2e-3 and 0.05 < steps.max() < 0.101
