"""HybridSeg's modules against the paper's equations, written out directly."""

import math

import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch.testing import assert_close

from mmseg_mamba.models import backbones, decode_heads, layers, losses, necks
from mmseg_mamba.models.parts import count_parameters
from mmseg_mamba.ops.scan import numba_scan
from mmseg_mamba.testing.complexity import count_macs

from ..ops.reference import reference_scan
from ..ops.test_deformable import slow_sample
from .test_layers import scrambled
from .test_losses import samples_of
from .test_networks import backward, build

PAPER = "hybridseg/hybridseg{}_1xb16-800e_railsem19-256x256"
WIDTHS = (4, 6, 8, 10)
close = {"rtol": 1e-3, "atol": 1e-3}


@pytest.fixture
def pyramid():
    return [torch.randn(2, width, 16 >> i, 24 >> i) for i, width in enumerate(WIDTHS)]


def as_conv(linear, x):
    return F.conv2d(x, linear.weight[..., None, None], linear.bias)


def resized(x, like):
    return F.interpolate(x, like.shape[2:], mode="bilinear")


def test_the_papers_size_and_a_training_step():
    model = build(PAPER.format(""), classes=4)
    assert count_parameters(model) == pytest.approx(38.9e6, rel=0.1)
    assert backward(model, 3, 4, (64, 64)).isfinite()
    assert count_macs(model.eval(), 3, 256, 256) == pytest.approx(98.6e9, rel=0.01)


def test_eq_6_to_11():
    assert backbones.StructureAwarePreprocessing(3).alpha == 0.5
    sap, image = scrambled(backbones.StructureAwarePreprocessing(3)), torch.randn(2, 3, 9, 20)
    fused = 0
    for i, k in enumerate((3, 5, 7)):
        S_a = F.conv2d(image, sap.filters[i].weight, sap.filters[i].bias, padding=k // 2)
        blur = ndimage.gaussian_filter(image, (0, 0, k, k), mode="nearest", truncate=2)
        S_b = image - torch.from_numpy(blur)
        for gate, S in (sap.filter_gates[i], S_a), (sap.detail_gates[i], S_b):
            fused = fused + as_conv(gate, S.mean((2, 3), keepdim=True)).sigmoid() * S
    assert_close(sap(image), image + sap.alpha * fused, **close)


def test_eq_12_to_19_and_24_to_26():
    mixer = scrambled(layers.DeformableMambaBlock(4, sampling=None).mixer)
    tokens, cells = torch.randn(2, 3, 5, 4), [(r, c) for r in range(3) for c in range(5)]
    x, z = mixer.in_proj(tokens.flatten(1, 2)).chunk(2, -1)
    x = F.silu(F.conv1d(x.mT, *mixer.conv1d.parameters(), padding=3, groups=8)[..., :15]).mT
    lines = (lambda r, c: r), (lambda r, c: c), (lambda r, c: c - r), (lambda r, c: c + r)
    scanned = []
    for j, line in enumerate(lines):
        order = torch.tensor([sorted(range(15), key=lambda t, line=line: (line(*cells[t]), t))])
        own = slice(8 * j, 8 * j + 8)
        rank, B, C = mixer.x_proj(x)[..., 33 * j : 33 * j + 33].split([1, 16, 16], -1)
        step = F.linear(rank, mixer.dt_proj.weight[own], mixer.dt_proj.bias[own])
        tensors = (x, step, -mixer.A_log[own].exp(), B, C, mixer.D[own])
        scanned.append(reference_scan(*(t[None] for t in tensors), order=order)[0][0].float())
    attention = mixer.direction_proj(torch.cat(scanned, -1)).softmax(-1)
    merged = sum(attention[..., j, None] * scanned[j] for j in range(4))
    assert_close(mixer(tokens).flatten(1, 2), mixer.out_proj(merged * F.silu(z)), **close)


def test_the_four_directions_are_one_kernel_launch(monkeypatch):
    launches, kernel = [], numba_scan._forward
    monkeypatch.setattr(numba_scan, "_forward", lambda *a: (launches.append(a), kernel(*a)))
    layers.DeformableMambaBlock(8)(torch.randn(1, 4, 6, 8))
    ((_, _, (x, delta, *_), _),) = launches
    assert (len(x), len(delta)) == (1, 4)


def test_eq_20_to_23():
    sampler, x = layers.DeformableSampler(4, groups=2), torch.randn(1, 4, 3, 4)
    at_first = sampler(x.movedim(1, -1)).movedim(-1, 1)
    assert_close(at_first, 0.5 * F.avg_pool2d(x, 3, 1, 1, divisor_override=1))
    points = F.conv2d(x, *scrambled(sampler).parameters(), padding=1).unflatten(1, (2, 9, 3))
    expected = slow_sample(x, points[:, :, :, :2], points[:, :, :, 2].sigmoid())
    assert_close(sampler(x.movedim(1, -1)).movedim(-1, 1), expected, **close)


def test_eq_27_and_that_deep_stacks_stay_bounded():
    block, x = layers.DeformableMambaBlock(8), torch.randn(2, 6, 6, 8) + torch.randn(8)
    normed = F.layer_norm(x, [8])
    assert_close(block(x), block.mixer(normed) + block.sampling(normed) / 9 + x)
    assert torch.nn.Sequential(*[block] * 16)(x).std() < 10 * x.std()


def test_eq_28_to_36(pyramid):
    neck = scrambled(necks.CrossScaleFusion(WIDTHS, channels=5))
    aligned = [F.adaptive_avg_pool2d(level, (2, 3)) for level in pyramid]
    Q, K, V = (
        [as_conv(layer, x).flatten(2).mT for layer, x in zip(each, aligned, strict=True)]
        for each in (neck.queries, neck.keys, neck.values)
    )
    got = neck(pyramid)
    for i, level in enumerate(pyramid):
        others = [j for j in range(4) if j != i]
        attended = [(Q[i] @ K[j].mT / math.sqrt(5)).softmax(-1) @ V[j] for j in others]
        gathered = sum(map(torch.mul, neck.beta[i], attended)).mT.unflatten(2, (2, 3))
        assert_close(got[i], level + resized(as_conv(neck.back[i], gathered), level), **close)
        assert got[4 + i] is level


def test_keys_are_pooled_so_that_attention_is_linear(monkeypatch):
    lengths, attend = set(), F.scaled_dot_product_attention
    monkeypatch.setattr(
        F,
        "scaled_dot_product_attention",
        lambda q, k, v: lengths.add(k.shape[2]) or attend(q, k, v),
    )
    necks.CrossScaleFusion((2, 2), 4)([torch.randn(1, 2, 256 >> i, 128 >> i) for i in range(2)])
    assert lengths == {32 * 32}


def test_eq_37_to_41_and_43(pyramid):
    consistency = dict(type="ScaleConsistencyLoss", loss_weight=0.15)
    head = scrambled(decode_heads.GatedDecoderHead(WIDTHS, consistency=consistency, num_classes=3))
    x, predictions = head.convs[0](pyramid[3]), []
    for i, skip in enumerate(pyramid[2::-1]):
        predictions.append(head.side_outputs[i](x).softmax(1))
        below = F.conv_transpose2d(x, *head.enlarge[i].parameters(), stride=2)
        gate = as_conv(head.gates[i], torch.cat([skip, below], 1)).sigmoid()
        x = head.convs[i + 1](gate * skip + (1 - gate) * below)
    assert_close(head(pyramid), head.conv_seg(x), **close)

    M = [head.conv_seg(x).softmax(1), *predictions[::-1]]
    expected = sum(F.mse_loss(M[i], resized(M[i + 1], M[i])) for i in range(3))
    terms = head.loss(pyramid, samples_of(torch.randint(3, (2, 16, 24))), None)
    assert_close(terms["loss_consistency"], 0.15 * expected, **close)


def test_eq_42(pyramid):
    head = scrambled(decode_heads.FeatureConsistencyHead(WIDTHS))
    labels = torch.zeros(2, 16, 24, dtype=torch.long)
    labels[1] = 255
    expected = sum(
        weight
        * F.mse_loss(pyramid[i][0], resized(head.projections[i](pyramid[i + 1]), pyramid[i])[0])
        for i, weight in enumerate(head.level_logits.softmax(0))
    )
    assert_close(head.loss(pyramid, samples_of(labels), None)["loss_consistency"], expected)
    assert head.loss(pyramid, samples_of(labels * 0 + 255), None)["loss_consistency"] == 0


def test_eq_44_and_45():
    model = build(PAPER.format("-t"))
    weights = {loss.loss_name: loss.loss_weight for loss in model.decode_head.loss_decode}
    assert weights == dict(loss_dice=1, loss_ce=1, loss_structure=0.1, loss_edge=0.2)
    assert model.decode_head.consistency.loss_weight == model.auxiliary_head.loss_weight == 0.15
    terms = model(torch.randn(2, 3, 32, 32), samples_of(torch.randint(2, (2, 32, 32))), "loss")
    summed = [value for name, value in terms.items() if "acc" not in name]
    assert len(summed) == 6
    assert_close(model.parse_losses(terms)[0], sum(summed))


def test_eq_46_and_47():
    logits, labels = torch.randn(1, 3, 4, 5), torch.randint(3, (1, 4, 5))
    M, true = logits[0].softmax(0), F.one_hot(labels[0], 3).movedim(-1, 0).float()
    pairs = [((r, c), (r + 1, c)) for r in range(3) for c in range(5)]
    pairs += [((r, c), (r, c + 1)) for r in range(4) for c in range(4)]
    structure = edge = 0
    for (r, c), (r2, c2) in pairs:
        here, there, true_change = M[:, r, c], M[:, r2, c2], true[:, r2, c2] - true[:, r, c]
        structure += (there - here - true_change).square().sum() / len(pairs)
        edge += F.binary_cross_entropy(1 - here @ there, true_change.any().float()) / len(pairs)
    assert_close(losses.StructureLoss()(logits, labels), structure)
    assert_close(losses.EdgeLoss()(logits, labels), edge, **close)


def test_the_ablations_add_one_module_each():
    added = ["StructureAwarePreprocessing", "SADMEncoder", "CrossScaleFusion"]
    added += ["FeatureConsistencyHead", "GatedDecoderHead"]
    for level, suffix in enumerate(["-a0", "-a1", "-a2", "-a3", "-a4", ""]):
        present = {type(part).__name__ for part in build(PAPER.format(suffix)).modules()}
        assert present & set(added) == set(added[:level])
