"""The small networks' scans carry context from the first step of training."""

import pytest
import torch

from mmseg_mamba.config.load import load_config
from mmseg_mamba.models.parts import build_part


def mixer_of(name, *path):
    settings = load_config(name).model
    for key in path:
        settings = settings[key]
    return settings


@pytest.mark.parametrize(
    "settings",
    [
        ("auto/small", "neck", "mixer"),
        ("quick/hymambanet", "neck", "fusion", "mixer"),
        ("quick/hybridseg", "backbone", "backbone", "block", "mixer"),
    ],
)
def test_the_state_is_a_large_part_of_the_output(settings):
    mixer, tokens = build_part(mixer_of(*settings), channels=64), torch.randn(2, 16, 16, 64)
    out = mixer(tokens)
    out.square().mean().backward()
    assert mixer.A_log.grad.abs().median() > 1e-8
    with torch.no_grad():
        mixer.A_log += 20
        assert (mixer(tokens) - out).norm() > 0.1 * out.norm()


def test_the_square_convolution_treats_rows_and_columns_alike():
    mixer = build_part(mixer_of("auto/small", "neck", "mixer"), channels=16)
    tokens = torch.randn(1, 25, 16, requires_grad=True)
    (reach,) = torch.autograd.grad(mixer.convolve(tokens, 5)[0, 12].sum(), tokens)
    assert reach.any(2).view(5, 5).nonzero().tolist() == [
        [r, c] for r in (1, 2, 3) for c in (1, 2, 3)
    ]


@pytest.mark.parametrize("side", [256, 512])
def test_ldmnets_coarse_tokens_reach_the_fine_ones(side):
    scan = build_part(mixer_of("quick/ldmnet", "neck", "scan"), channels=64)
    fine = torch.randn(1, 64, side // 8, side // 8)
    with torch.no_grad():
        first, second = (
            scan([torch.randn(1, 64, side // n, side // n) for n in (128, 64)] + [fine]) - fine
            for _ in range(2)
        )
    assert (first - second).norm() > 0.05 * first.norm()
