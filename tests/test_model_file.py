import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmseg.registry import MODELS
from PIL import Image

from mmseg_mamba import InputError, Predictor
from mmseg_mamba.io.checkpoints import load_safely

from .faults import Call

FORMAT_1 = Path(__file__).parent / "stored" / "format_1"


def edited(trained, tmp_path, edit):
    checkpoint = torch.load(trained.model, weights_only=True)
    edit(checkpoint)
    torch.save(checkpoint, tmp_path / "edited.pth")
    return tmp_path / "edited.pth"


@pytest.mark.parametrize("network", ["hybridseg", "hymambanet", "ldmnet", "mobilenetv2"])
def test_a_stored_model_of_format_1_gives_its_stored_mask(network):
    assert load_safely(FORMAT_1 / f"{network}.pth")["meta"]["format_version"] == 1
    predictor = Predictor(FORMAT_1 / f"{network}.pth", "cpu", precision="float32")
    stored = np.array(Image.open(FORMAT_1 / f"{network}.png"))
    assert predictor.classes == ["land", "water"] and 0.05 < stored.mean() < 0.95
    assert (predictor(FORMAT_1 / "picture.png") == stored).mean() >= 0.999


def test_a_stored_model_of_format_2_matches_bands_by_name_and_obeys_tags():
    pytest.importorskip("rasterio")
    folder = FORMAT_1.with_name("format_2")
    assert load_safely(folder / "hymambanet.pth")["meta"]["format_version"] == 2
    predictor = Predictor(folder / "hymambanet.pth", "cpu", precision="float32")
    stored = np.array(Image.open(folder / "hymambanet.png"))
    assert 0.05 < stored.mean() < 0.95
    assert (predictor(folder / "scene.tif") == stored).mean() >= 0.999


def test_it_is_plain_data_that_stands_alone(trained):
    checkpoint = torch.load(trained.model, weights_only=True)
    meta = checkpoint["meta"]
    assert checkpoint.keys() == {"meta", "state_dict"} and meta["format_version"] == 2
    assert meta["dataset_meta"]["classes"] == ["land", "water"]
    assert (meta["input"]["band_count"], meta["input"]["resize"]) == (3, [32, 40])
    assert len(meta["network"]["data_preprocessor"]["mean"]) == 3
    assert str(trained.data) not in str(meta) and "loss_decode" not in str(meta)


def test_pickled_code_is_not_run(trained, tmp_path):
    marker = tmp_path / "ran"
    path = edited(trained, tmp_path, lambda c: c.update(extra=Call(open, str(marker), "w")))
    with pytest.raises(InputError, match="could run code"):
        Predictor(path)
    assert not marker.exists()


@pytest.mark.skipif(torch.__version__ < "2.6", reason="older torch has no safe list")
def test_the_getattr_for_mmengines_logs_reaches_nothing_else(trained, tmp_path):
    path = edited(trained, tmp_path, lambda c: c.update(log=HistoryBuffer([0.5], [1])))
    assert load_safely(path)["log"].current() == 0.5
    path = edited(trained, tmp_path, lambda c: c.update(x=Call(getattr, HistoryBuffer, "__init__")))
    with pytest.raises(InputError):
        load_safely(path)


@pytest.mark.parametrize("change", [{"type": "my_parts.Mixer"}, {"_scope_": "my_parts"}])
def test_an_unregistered_part_imports_nothing(trained, tmp_path, monkeypatch, change):
    (tmp_path / "my_parts.py").write_text("Mixer = None")
    monkeypatch.syspath_prepend(tmp_path)
    path = edited(
        trained, tmp_path, lambda c: c["meta"]["network"]["neck"]["fusion"]["mixer"].update(change)
    )
    with pytest.raises(InputError, match=r"my_parts.*--import"):
        Predictor(path)
    assert "my_parts" not in sys.modules


def test_files_that_losses_and_initialisers_name_are_not_opened(trained, tmp_path):
    def edit(checkpoint):
        network = checkpoint["meta"]["network"]
        network["decode_head"]["loss_decode"] = dict(type="CrossEntropyLoss", class_weight="no.pkl")
        network["backbone"]["init_cfg"] = dict(type="Pretrained", checkpoint="no.pth")

    assert Predictor(edited(trained, tmp_path, edit)).classes == ["land", "water"]


@pytest.mark.skipif(torch.__version__ < "2.6", reason="older torch has no safe loading")
def test_a_part_that_loads_a_file_runs_no_code_in_it(trained, tmp_path, monkeypatch):
    class Loads(torch.nn.Module):
        def __init__(self, file):
            torch.load(file, weights_only=False)

    monkeypatch.setitem(MODELS.module_dict, "Loads", Loads)
    torch.save(Call(open, str(tmp_path / "ran"), "w"), tmp_path / "other.pth")
    neck = {"type": "Loads", "file": str(tmp_path / "other.pth")}
    with pytest.raises(InputError, match="could run code"):
        Predictor(edited(trained, tmp_path, lambda c: c["meta"]["network"].update(neck=neck)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda c: c["meta"].update(format_version=3), "Upgrade"),
        (lambda c: c["meta"].pop("input"), "damaged"),
        (lambda c: c.pop("meta"), "does not describe"),
        (lambda c: c["state_dict"].popitem(), "lacks"),
    ],
)
def test_a_faulty_file_is_named(trained, tmp_path, edit, cause):
    with pytest.raises(InputError, match=rf"edited\.pth.*{cause}"):
        Predictor(edited(trained, tmp_path, edit))
