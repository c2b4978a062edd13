import copy

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from torch.testing import assert_close

from mmseg_mamba import InputError
from mmseg_mamba.config.load import load_config
from mmseg_mamba.training.optimiser import MuonAdamW, orthogonalised

from ..models.test_networks import build, in_bfloat16


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_an_update_keeps_its_directions_and_evens_their_sizes(shape):
    matrices = torch.randn(3, *shape) * torch.logspace(0, -1, shape[1]) * 1e-6
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    sizes = left.mT @ orthogonalised(matrices).float() @ right.mT
    assert_close(sizes, torch.eye(20).expand(3, -1, -1), atol=0.35, rtol=0)


def test_other_parameters_follow_adamw_and_a_saved_state_continues():
    def optimiser(weights):
        return MuonAdamW([{"params": weights[:1], "is_matrix": True}, {"params": weights[1:]}], 0.1)

    def step(optimiser, weights):
        for weight in weights:
            weight.grad = weight.detach().sin()
        optimiser.step()

    weights = [torch.randn(4, 16, 3, 3, requires_grad=True), torch.randn(5, requires_grad=True)]
    vector = copy.deepcopy(weights[1:])
    ours, adamw = optimiser(weights), torch.optim.AdamW(vector, 0.1)
    step(ours, weights)
    copies = copy.deepcopy(weights)
    resumed = optimiser(copies)
    resumed.load_state_dict(copy.deepcopy(ours.state_dict()))
    for pair in (ours, weights), (resumed, copies), (adamw, vector), (adamw, vector):
        step(*pair)
    assert_close(copies, weights, rtol=0, atol=0)
    assert_close(weights[1:], vector)


def test_each_parameter_is_in_its_group():
    model, settings = build("auto/small"), load_config("auto/small").optim_wrapper
    groups = build_optim_wrapper(model, settings).optimizer.param_groups
    group_of = {weight: group for group in groups for weight in group["params"]}
    of = {name: group_of[weight] for name, weight in model.named_parameters()}
    scan, rate = of["neck.blocks.0.1.A_log"], settings.optimizer.lr
    assert (scan["lr"], scan["eps"], scan["weight_decay"], len(scan["params"])) == (
        2e-2,
        1e-12,
        0,
        6,
    )
    mlp = of["backbone.encoder.stages_2.blocks.0.mlp.fc1.weight"]
    assert mlp["is_matrix"] and mlp["lr"] == rate * settings.paramwise_cfg.encoder_matrix_lr_mult
    depthwise = of["backbone.encoder.stages_2.blocks.0.conv_dw.weight"]
    assert depthwise["lr"] == rate * settings.paramwise_cfg.encoder_lr_mult
    assert of["neck.narrow.0.weight"]["lr"] == rate
    assert not of["decode_head.conv_seg.weight"]["is_matrix"]
    settings.paramwise_cfg.norm_decay_mult = 0
    with pytest.raises(InputError, match="norm_decay_mult"):
        build_optim_wrapper(model, settings)


@pytest.mark.parametrize(("channels", "size"), [(40, (9, 13)), (3, (1, 2))])
def test_the_faster_depthwise_gradient_is_torchs(channels, size):
    conv = torch.nn.Conv2d(channels, channels, 7, padding=3, groups=channels)
    maps, slope = torch.randn(2, 2, channels, *size).bfloat16().float()
    wanted = (maps.requires_grad_(), conv.weight, conv.bias)
    expected = torch.autograd.grad(conv(maps), wanted, slope)
    with in_bfloat16(conv):
        out = conv(maps)
    assert "Depthwise" in out.grad_fn.name()
    assert_close(torch.autograd.grad(out, wanted, slope), expected, atol=0.02, rtol=0.01)
