import pytest
import torch
import torch.nn.functional as F

from mmseg_mamba import InputError
from mmseg_mamba.models import Mamba, Mamba2
from mmseg_mamba.models.layers import Mamba2Mixer


def by_the_papers_equations(layer, tokens):
    x, gate = layer.in_proj(tokens).chunk(2, -1)
    x = layer.act(layer.conv1d(x.mT)[..., : tokens.shape[1]]).mT
    low_rank, B, C = layer.x_proj(x).split([layer.dt_rank, layer.d_state, layer.d_state], -1)
    steps = F.softplus(layer.dt_proj(low_rank))[..., None]
    state, outputs = 0, []
    for t in range(tokens.shape[1]):
        added = steps[:, t] * x[:, t, :, None] * B[:, t, None]
        state = (-steps[:, t] * layer.A_log.exp()).exp() * state + added
        outputs.append((state * C[:, t, None]).sum(-1) + layer.D * x[:, t])
    return layer.out_proj(torch.stack(outputs, 1) * F.silu(gate))


@pytest.mark.parametrize(
    "settings", [{}, dict(bias=True, conv_bias=False, expand=1.5, d_conv=3, d_state=5, dt_rank=3)]
)
def test_mamba_has_mamba_ssms_weights_and_output(settings):
    layer, tokens = Mamba(d_model=8, layer_idx=0, **settings), torch.randn(2, 70, 8)
    biases = {"in_proj.bias", "out_proj.bias"} if settings else {"conv1d.bias"}
    weights = {f"{n}.weight" for n in ("in_proj", "conv1d", "x_proj", "dt_proj", "out_proj")}
    assert layer.state_dict().keys() == {"A_log", "D", "dt_proj.bias"} | weights | biases
    torch.testing.assert_close(layer(tokens), by_the_papers_equations(layer, tokens))


def test_mamba2_is_the_mixer_and_takes_flat_tokens():
    layer = Mamba2(16, d_state=4, headdim=8, A_init_range=(2, 2), dt_min=0.05, dt_max=0.05)
    mixer, tokens = Mamba2Mixer(16, d_state=4, headdim=8), torch.randn(2, 9, 16)
    mixer.load_state_dict(layer.state_dict())
    torch.testing.assert_close(layer(tokens.flatten(0, 1), seqlen=9), mixer(tokens).flatten(0, 1))
    assert layer.A_log.exp().tolist() == pytest.approx([2] * 4)
    assert F.softplus(layer.dt_bias).tolist() == pytest.approx([0.05] * 4)


@pytest.mark.parametrize("kind", [Mamba, Mamba2])
def test_they_run_in_the_type_that_they_are_given(kind):
    layer = kind(32, dtype=torch.bfloat16, device="cpu")
    out = layer(torch.randn(1, 5, 32, dtype=torch.bfloat16))
    out.sum().backward()
    assert out.dtype == torch.bfloat16 and all(w.grad is not None for w in layer.parameters())


def test_what_they_lack_is_refused_by_name():
    lacking = dict(d_ssm=32, D_has_hdim=True, rmsnorm=False, norm_before_gate=True, dt_limit=(0, 1))
    for name, value in lacking.items():
        with pytest.raises(InputError, match=name):
            Mamba2(32, **{name: value})
    for layer, name in (Mamba(32), "inference_params"), (Mamba2(32), "seq_idx"):
        with pytest.raises(InputError, match=name):
            layer(torch.zeros(1, 2, 32), **{name: 1})
        with pytest.raises(InputError, match="step"):
            layer.step()
