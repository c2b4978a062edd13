import copy

import pytest
import torch
from mmseg.registry import MODELS
from torch import nn

from mmseg_mamba import InputError

SADM = dict(type="SADMEncoder", widths=(8, 16), depths=(1, 1), stem_stride=2)
BACKBONES = {
    "hymambanet": dict(type="HyMambaEncoder", widths=(8, 8, 8), stem_stride=2, multi_scale=None),
    "ldmnet": dict(type="LDMBackbone", channels=8),
    "ddrnet": dict(type="DDRNetTrunk", channels=8),
    "hybridseg": dict(type="PreprocessedBackbone", backbone=SADM),
    "mobilenetv2": dict(type="BandMobileNetV2", widen_factor=0.25),
    "resnet": dict(type="TimmEncoder", model_name="test_resnet", pretrained=False),
    "convnext": dict(type="TimmEncoder", model_name="test_convnext", pretrained=False),
    "vmamba": dict(type="VMamba", out_indices=(0, 1)),
}  # fmt: skip
IMAGES = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))

pytestmark = pytest.mark.parametrize("name", BACKBONES)


def build(name, **settings):
    torch.manual_seed(0)
    return MODELS.build(BACKBONES[name] | settings).train()


def step(backbone):
    """The bytes that were kept for the backward pass."""
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: kept.append(t.nbytes) or t, lambda t: t
    ):
        loss = sum(level.square().mean() for level in backbone(IMAGES))
    loss.backward()
    return sum(kept)


def test_with_cp_keeps_less_and_changes_nothing(name):
    plain = build(name)
    plain_bytes = step(plain)
    lean = build(name, with_cp=True)
    assert step(lean) < 0.8 * plain_bytes
    for ours, theirs in zip(lean.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    if name not in ("mobilenetv2", "resnet"):  # whose own libraries count each batch twice
        torch.testing.assert_close(lean.state_dict(), plain.state_dict())


def test_frozen_stages_stay_as_they_are_and_the_rest_learns(name):
    counts = []
    for stages in 0, 1, 2:
        backbone = build(name, frozen_stages=stages).eval().train()
        counts.append(sum(not weight.requires_grad for weight in backbone.parameters()))
    backbone = build(name, frozen_stages=1)
    step(backbone)
    assert 0 < counts[0] <= counts[1] < counts[2]
    assert all((w.grad is not None) == w.requires_grad for w in backbone.parameters())
    for norm in (each for each in backbone.modules() if isinstance(each, nn.BatchNorm2d)):
        assert norm.num_batches_tracked == norm.weight.requires_grad


def test_norm_eval_keeps_the_statistics(name):
    backbone = build(name, norm_eval=True)
    before = copy.deepcopy(backbone.state_dict())
    step(backbone)
    torch.testing.assert_close(backbone.state_dict(), before)


def test_out_indices_choose_the_maps(name):
    every = build(name, out_indices=(0, 1)).eval()(IMAGES)
    (chosen,) = build(name, out_indices=(1,)).eval()(IMAGES)
    torch.testing.assert_close(chosen, every[1])
    with pytest.raises(ValueError, match="out_indices"):
        build(name, out_indices=(9,))


def test_norm_cfg_takes_effect_or_is_refused(name):
    norm_cfg = dict(type="GN", num_groups=2)
    if name in ("resnet", "convnext", "vmamba", "ddrnet"):
        with pytest.raises(InputError, match="norm_cfg"):
            build(name, norm_cfg=norm_cfg)
        return
    step(backbone := build(name, norm_cfg=norm_cfg))
    kinds = set(map(type, backbone.modules()))
    assert nn.GroupNorm in kinds and nn.BatchNorm2d not in kinds
