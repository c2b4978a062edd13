import pytest
import torch
import torch.nn.functional as F
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch.testing import assert_close

from mmseg_mamba.models import losses
from mmseg_mamba.utils.errors import InputError

LOSSES = [name for name in dir(losses) if name.endswith("Loss")]
every_loss = pytest.mark.parametrize("name", LOSSES)
every_width = pytest.mark.parametrize("channels", [1, 2, 4])


def random_labels(channels, ignored=0.2):
    labels = torch.randint(max(channels, 2), (2, 12, 10))
    return labels.masked_fill(torch.rand(labels.shape) < ignored, 255)


def perfect_logits(labels, channels):
    signs = F.one_hot(labels % 255, max(channels, 2)).movedim(-1, 1) * 2.0 - 1
    return 30 * signs[:, -channels:]


def samples_of(labels):
    return [SegDataSample(gt_sem_seg=PixelData(data=one[None])) for one in labels]


@every_loss
@every_width
def test_right_costs_nothing_and_wrong_costs_much(name, channels):
    labels, loss = random_labels(channels), getattr(losses, name)()
    assert loss(perfect_logits(labels, channels), labels).abs() < 1e-4
    assert loss(perfect_logits(random_labels(channels), channels), labels) > 0.1


@every_loss
@every_width
def test_ignored_pixels_change_nothing(name, channels):
    labels, loss = random_labels(channels), getattr(losses, name)()
    logits = torch.randn(2, channels, 12, 10, requires_grad=True)
    ignored = (labels == 255)[:, None].expand_as(logits)
    (gradient,) = torch.autograd.grad(loss(logits, labels), logits)
    assert not gradient[ignored].any() and gradient[~ignored].any()
    assert_close(
        loss(logits + 9 * ignored * torch.randn_like(logits), labels), loss(logits, labels)
    )


@every_loss
@every_width
@pytest.mark.parametrize("label", [0, 1, 255])
@pytest.mark.parametrize("size", [(1, 1), (6, 6)])
def test_crops_of_one_class_or_none_are_finite(name, channels, label, size):
    logits = (100 * torch.randn(1, channels, *size)).requires_grad_()
    value = getattr(losses, name)()(logits, torch.full((1, *size), label))
    value.backward()
    assert value.isfinite() and logits.grad.isfinite().all() and (label != 255 or value == 0)


@every_loss
def test_float16_does_not_overflow(name):
    logits, labels = torch.randn(1, 2, 512, 512).half(), torch.randint(2, (1, 512, 512))
    loss = getattr(losses, name)(loss_weight=2)
    assert_close(loss(logits, labels), 2 * getattr(losses, name)()(logits.float(), labels))


@every_loss
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("sampler", [None, "HardPixelSampler", "OHEMPixelSampler"])
def test_works_in_mmsegs_heads_beside_any_sampler(name, channels, sampler):
    head = MODELS.build(
        dict(
            type="FCNHead",
            in_channels=4,
            channels=4,
            num_classes=max(channels, 2),
            out_channels=channels,
            loss_decode=[dict(type=name), dict(type="PixelCrossEntropyLoss", loss_name="loss_2")],
            sampler=sampler and dict(type=sampler, min_kept=20),
        )
    )
    terms = head.loss([torch.randn(2, 4, 6, 5)], samples_of(random_labels(channels)), None)
    terms[head.loss_decode[0].loss_name].backward()
    assert head.conv_seg.weight.grad.isfinite().all() and head.conv_seg.weight.grad.any()


@pytest.mark.parametrize("weights", [None, [0.2, 1.0, 3.0]])
def test_cross_entropy_is_torchs(weights):
    logits, labels = torch.randn(2, 3, 12, 10), random_labels(3)
    expected = F.cross_entropy(logits, labels, weights and torch.tensor(weights), ignore_index=255)
    assert_close(losses.PixelCrossEntropyLoss(weights)(logits, labels), expected)


@every_loss
def test_one_channel_is_two_with_the_first_at_zero(name):
    logits, labels, loss = torch.randn(2, 1, 12, 10), random_labels(1), getattr(losses, name)()
    assert_close(loss(logits, labels), loss(torch.cat([0 * logits, logits], 1), labels))


def test_class_weights_must_match_the_classes():
    with pytest.raises(InputError, match="2 values, not 3"):
        losses.PixelCrossEntropyLoss([1, 2])(torch.randn(2, 3, 12, 10), random_labels(3))


def test_missing_a_rare_class_costs_half_of_dice():
    labels = torch.zeros(1, 10, 10, dtype=torch.long)
    all_background = perfect_logits(labels, 2)
    labels[0, 0, 0] = 1
    assert losses.ClassDiceLoss()(all_background, labels).item() == pytest.approx(1 - 99 / 199)


@pytest.mark.parametrize(
    ("min_kept", "expected"), [(1, [0, 1]), (3, [0, 1, 2]), (99, [0, 1, 2, 3])]
)
def test_mining_keeps_the_unsure_and_tops_up(min_kept, expected):
    chances = torch.tensor([0.1, 0.6, 0.8, 0.9, 0.01])
    logits, labels = chances.logit().view(1, 1, 1, 5), torch.tensor([[[1, 1, 1, 1, 255]]])
    loss = losses.HardPixelCrossEntropyLoss(0.7, min_kept)
    assert_close(loss(logits, labels), -chances[expected].log().mean())
    sampler = losses.HardPixelSampler(type("Head", (), {"ignore_index": 255}), 0.7, min_kept)
    assert sampler.sample(logits, labels[None]).flatten().nonzero()[:, 0].tolist() == expected


def test_a_one_channel_head_has_threshold_one_half_and_a_true_accuracy():
    head = MODELS.build(dict(type="HyMambaHead", in_channels=(4, 4), num_classes=2, out_channels=1))
    labels = torch.tensor([[[1, 1, 1, 0, 255]]])
    logits = torch.tensor([0.9, 0.6, 0.4, 0.4, 0.9]).logit().view(1, 1, 1, 5)
    assert head.threshold == 0.5
    assert head.loss_by_feat(logits, samples_of(labels))["acc_seg"] == 75
