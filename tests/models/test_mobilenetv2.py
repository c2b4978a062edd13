import pytest
import torch

from mmseg_mamba.models.backbones import BandMobileNetV2
from mmseg_mamba.models.parts import count_parameters
from mmseg_mamba.models.stem import adapt_stem
from mmseg_mamba.utils.errors import InputError

from .test_networks import build

PAPER = "mobilenetv2/{}_1xb10-20e_water-224x224"


def test_sizes():
    assert count_parameters(build(PAPER.format("mobilenetv2"))) < 3.4e6
    assert count_parameters(build(PAPER.format("unet"))) == pytest.approx(7.76e6, abs=0.01e6)


def timm_names():
    """Of the convolutions and norms, in the order in which they run."""
    yield from ("conv_stem", "bn1")
    yield from (f"blocks.0.0.{part}" for part in ("conv_dw", "bn1", "conv_pw", "bn2"))
    for stage, depth in enumerate((2, 3, 4, 3, 3, 1), 1):
        for block in range(depth):
            for part in "conv_pw", "bn1", "conv_dw", "bn2", "conv_pwl", "bn3":
                yield f"blocks.{stage}.{block}.{part}"


@pytest.mark.parametrize("style", ["timm", "mmpretrain"])
def test_imagenet_weights_load_into_any_bands(tmp_path, style):
    source = BandMobileNetV2()
    layers = [layer for layer in source.modules() if layer._parameters]
    weights = {"state_dict": {f"backbone.{k}": value for k, value in source.state_dict().items()}}
    path = tmp_path / ("w.safetensors" if style == "timm" else "w.pth")
    if style == "timm":
        named = zip(timm_names(), layers, strict=True)
        weights = {f"{name}.{k}": v for name, layer in named for k, v in layer.state_dict().items()}
        pytest.importorskip("safetensors.torch").save_file(
            weights | {"bn2.bias": torch.ones(9)}, path
        )
    else:
        torch.save(weights, path)
    target = BandMobileNetV2(6, pretrained=str(path))
    target.init_weights()
    (stem, *rest), (own_stem, *own_rest) = source.parameters(), target.parameters()
    assert torch.equal(own_stem, adapt_stem(stem, 6)) and all(map(torch.equal, rest, own_rest))


def test_other_weights_are_an_error(tmp_path):
    torch.save({"fc.weight": torch.ones(1)}, tmp_path / "w.pth")
    with pytest.raises(InputError, match=r"w\.pth is not this MobileNetV2"):
        BandMobileNetV2(pretrained=str(tmp_path / "w.pth")).init_weights()
