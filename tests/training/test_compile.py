import warnings
from collections import Counter

import pytest
import torch

from mmseg_mamba import InputWarning, train
from mmseg_mamba.config.load import load_config
from mmseg_mamba.models.layers.deformable_mamba import DeformableMambaBlock
from mmseg_mamba.ops import dispatch
from mmseg_mamba.testing.benchmark import untrained_trainable
from mmseg_mamba.training.compile import compile_training, repeated_blocks
from mmseg_mamba.training.progress import ProgressHook

traceable = pytest.mark.skipif(not dispatch.TRACEABLE, reason="needs torch 2.4")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch._dynamo.reset()


def network(name, **options):
    return untrained_trainable(load_config(name, options), "cpu")


def two_blocks():
    model = torch.nn.Sequential(DeformableMambaBlock(8), DeformableMambaBlock(8))
    return model, torch.randn(1, 3, 4, 8, requires_grad=True)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("quick/hybridseg", {}, {"DeformableMambaBlock"}),
        ("auto/small", {"model.backbone.pretrained": False}, {"ConvNeXtBlock", "MambaMixer"}),
        ("quick/ldmnet", {}, {"BasicBlock", "Bottleneck"}),
    ],
)
def test_the_repeated_blocks_are_found_and_none_holds_another(name, options, expected):
    blocks = repeated_blocks(network(name, **options))
    assert expected <= {type(block).__name__ for block in blocks}
    assert max(Counter(part for block in blocks for part in block.modules()).values()) == 1


@traceable
def test_like_blocks_share_one_graph_with_the_scan_in_it_and_validation_has_none():
    graphs, (model, tokens) = [], two_blocks()
    expected = model(tokens)
    compile_training(model, {"backend": lambda graph, _: graphs.append(graph) or graph.forward})
    torch.testing.assert_close(model(tokens), expected)
    model.eval()(tokens[:, :2])
    (graph,) = graphs
    assert "mmseg_mamba.selective_scan" in graph.code


@traceable
@pytest.mark.parametrize("failing", ["fw_compiler", "bw_compiler"])
def test_a_compile_that_fails_is_said_once_and_training_goes_on(failing):
    from torch._dynamo.backends.common import aot_autograd

    if failing == "bw_compiler" and torch.__version__ < "2.9":
        pytest.skip("the backward pass is compiled only when it runs")

    def fail(graph, inputs):
        raise RuntimeError("no compiler here")

    compilers = dict.fromkeys(["fw_compiler", "bw_compiler"], lambda graph, _: graph)
    model, tokens = two_blocks()
    (expected,) = torch.autograd.grad(model(tokens).sum(), tokens)
    compile_training(model, {"backend": aot_autograd(**compilers | {failing: fail})})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.testing.assert_close(torch.autograd.grad(model(tokens).sum(), tokens)[0], expected)
    (warning,) = [each for each in caught if each.category is InputWarning]
    assert "without --compile" in str(warning.message) and "no compiler" in str(warning.message)


@pytest.mark.parametrize(
    ("options", "tuned"), [({}, True), ({"env_cfg.cudnn_benchmark": False}, False)]
)
def test_cudnn_tunes_itself_in_training_alone(trained, tmp_path, monkeypatch, options, tuned):
    seen = set()

    def watch(hook, runner):
        runner.network.backbone.register_forward_hook(
            lambda part, *_: seen.add((part.training, torch.backends.cudnn.benchmark))
        )

    monkeypatch.setattr(ProgressHook, "before_train", watch)
    train(trained.config, data=trained.data, work_dir=tmp_path, cfg_options=options)
    assert seen == {(True, tuned), (False, False)} and not torch.backends.cudnn.benchmark
