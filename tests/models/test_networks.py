"""What every network of ours must do."""

from functools import partial

import numpy as np
import pytest
import torch
from mmengine.config import ConfigDict
from mmseg.registry import MODELS
from torch.testing import assert_close

from mmseg_mamba.config.load import load_config
from mmseg_mamba.config.network import fit_network, weigh_classes
from mmseg_mamba.models.logits import choose_classes
from mmseg_mamba.models.parts import count_parameters
from mmseg_mamba.models.segmentors.multi_view import multi_view_logits, view_logits
from mmseg_mamba.ops import dispatch
from mmseg_mamba.testing.complexity import count_macs
from mmseg_mamba.training import CpuAmpOptimWrapper

from .test_losses import samples_of

every_network = pytest.mark.parametrize(
    "name",
    ["quick/hymambanet", "quick/ldmnet", "quick/hybridseg", "quick/mobilenetv2", "auto/small"],
)
PAPER = "hymambanet/hymambanet{}_1xb8-200e_loveda-water-512x512"


def build(name, classes=2, bands=3, **options):
    settings = load_config(name, {f"model.{key}": value for key, value in options.items()}).model
    fit_network(settings, classes, bands)
    if settings.backbone.get("pretrained"):
        settings.backbone.pretrained = False
    weigh_classes(settings, np.arange(1, classes + 1))
    model = MODELS.build(settings)
    model.init_weights()
    return model


def backward(model, bands, classes, size, batch=1):
    labels = torch.randint(classes, (batch, *size))
    terms = model(torch.randn(batch, bands, *size), samples_of(labels), mode="loss")
    loss, _ = model.parse_losses(terms)
    loss.backward()
    return loss


@every_network
@pytest.mark.parametrize(
    ("bands", "classes", "size"), [(1, 2, (16, 16)), (3, 2, (67, 45)), (13, 5, (9, 130))]
)
def test_trains_at_batch_one_with_every_parameter(name, bands, classes, size):
    model = build(name, classes, bands)
    assert backward(model, bands, classes, size).isfinite()
    missing = [key for key, value in model.named_parameters() if value.grad is None]
    assert not missing and all(value.grad.isfinite().all() for value in model.parameters())


@every_network
@pytest.mark.parametrize("size", [(1, 1), (3, 200), (250, 333)])
def test_predicts_any_size(name, size):
    with torch.no_grad():
        logits = view_logits(
            build(name, 3, test_cfg=dict(mode="whole")).eval(), torch.randn(1, 3, *size)
        )
    assert logits.shape == (1, 3, *size) and logits.isfinite().all()


def in_bfloat16(model):
    return CpuAmpOptimWrapper(torch.optim.SGD(model.parameters(), 0.1)).optim_context(model)


def test_bfloat16_gradients_of_a_strided_convolution_on_one_column():
    conv, maps = torch.nn.Conv2d(128, 128, 3, 2, 1), torch.randn(2, 128, 4, 1)
    (expected,) = torch.autograd.grad(conv(maps).sum(), conv.weight)
    for _ in range(20):  # the fault shows only where freed memory is used again
        torch.full((2**20,), 1e9)
        with in_bfloat16(conv):
            total = conv(maps).sum()
        assert_close(torch.autograd.grad(total, conv.weight)[0], expected, atol=0.1, rtol=0.02)


@pytest.mark.parametrize(("channels", "groups"), [(48, 4), (20, 1), (40, 40)])
def test_bfloat16_gradients_of_a_dilated_convolution(channels, groups):
    conv = torch.nn.Conv2d(channels, channels, 3, padding=4, dilation=4, groups=groups)
    maps = torch.randn(4, channels, 32, 32).to(memory_format=torch.channels_last)
    (expected,) = torch.autograd.grad(conv(maps).square().sum(), conv.weight)
    with in_bfloat16(conv):
        total = conv(maps).float().square().sum()
    tolerance = 0.02 * expected.abs().max().item()
    assert_close(torch.autograd.grad(total, conv.weight)[0], expected, atol=tolerance, rtol=0)


@every_network
def test_trains_in_bfloat16(name):
    model = build(name)
    with in_bfloat16(model):
        terms = model(torch.randn(2, 3, 64, 64), samples_of(torch.randint(2, (2, 64, 64))), "loss")
    model.parse_losses(terms)[0].backward()
    assert all(value.grad.isfinite().all() for value in model.parameters())


@every_network
@pytest.mark.skipif(not dispatch.TRACEABLE, reason="needs torch 2.4")
def test_compiles_as_one_graph(name):
    model, image = build(name).eval(), torch.randn(1, 3, 64, 96)
    assert_close(
        torch.compile(model._forward, fullgraph=True, backend="eager")(image), model(image)
    )


@every_network
def test_back_ends_agree_on_output_and_macs(name, monkeypatch):
    model, image = build(name).eval(), torch.randn(1, 3, 64, 96)
    expected, macs = model(image), count_macs(model, 3, 64, 64)
    monkeypatch.setenv("MMSEG_MAMBA_SCAN", "torch")
    assert_close(model(image), expected)
    assert count_macs(model, 3, 64, 64) == macs


@pytest.mark.parametrize("name", ["ddrnet", "pidnet"])
def test_a_batch_of_one_trains_with_global_pooling_before_a_norm(name):
    backbone = build(f"quick/{name}").backbone
    assert all(level.isfinite().all() for level in backbone(torch.randn(1, 3, 64, 64)))


def test_the_scan_is_counted():
    small, large = (
        count_macs(build("quick/hymambanet", **{"neck.fusion.mixer.d_state": n}), 3, 64, 64)
        for n in (16, 17)
    )
    blocks, directions, tokens, channels = 2, 4, 4, 192
    # Two more outputs of x_proj, and three multiply-adds in the scan.
    assert large - small == blocks * directions * tokens * channels * (2 + 3)


def test_hymambanet_has_the_papers_size():
    model = build(PAPER.format("")).eval()
    assert count_parameters(model) == pytest.approx(17.9e6, rel=0.1)
    assert count_macs(model, 3, 512, 512) == pytest.approx(27.4e9, rel=0.15)


def test_hymambanets_ablations_add_one_module_each():
    enhancers = ["MultiScaleEnhancer", "SkipEnhancer", "FrequencyEnhancer"]
    added = ["EnhancedVGGBlock", *enhancers, "MambaFusion"]
    for level in range(6):
        present = {type(part).__name__ for part in build(PAPER.format(f"-a{level}")).modules()}
        assert present & set(added) == set(added[:level])


def test_our_parts_combine_with_mmsegs():
    ours = load_config("quick/hymambanet").model
    resnet = dict(type="ResNet", depth=18, base_channels=8, stem_channels=8)
    widths = (8, 16, 32, 64)
    uper = dict(type="UPerHead", in_channels=ours.neck.in_channels, channels=8)
    uper.update(in_index=list(range(5)), num_classes=2)
    mixes = [
        {**ours, "decode_head": uper},
        {
            **ours,
            "backbone": resnet,
            "neck": {**ours.neck, "in_channels": widths},
            "decode_head": {**ours.decode_head, "in_channels": widths},
        },
    ]
    for mix in mixes:
        assert backward(MODELS.build(ConfigDict(mix)), 3, 2, (64, 64), batch=2).isfinite()


@pytest.mark.parametrize("size", [(1, 1), (20, 20), (33, 65), (100, 31)])
def test_tiles_of_a_per_pixel_model_equal_the_whole(size):
    model = build(
        "quick/hymambanet", 3, test_cfg=dict(mode="slide", crop_size=(32, 32), stride=(24, 24))
    )
    model.encode_decode = lambda tiles, metas: tiles * 2
    image = torch.randn(2, 3, *size)
    assert_close(view_logits(model, image), image * 2)


def test_views_of_one_channel_keep_its_mask():
    model = build("quick/hymambanet", test_cfg=dict(mode="whole"))
    model.encode_decode = lambda view, metas: view[:, :1]
    image = torch.linspace(-3, 2, 64).expand(1, 3, 64, 64)
    assert torch.equal(multi_view_logits(partial(view_logits, model), image) > 0, image[:, :1] > 0)


def test_choosing_classes_is_argmax_with_ties_to_the_first():
    logits = torch.randint(4, (200, 9, 9)).float()
    assert torch.equal(choose_classes(logits, None).long(), logits.argmax(0))


def test_a_strided_depthwise_convolution_trains_in_float32_but_hands_on_bfloat16():
    conv, maps = torch.nn.Conv2d(8, 8, 3, 2, 1, groups=8), torch.randn(2, 8, 6, 1).bfloat16()
    expected = conv(maps.float()).bfloat16()
    with in_bfloat16(conv):
        assert torch.equal(conv(maps), expected)
