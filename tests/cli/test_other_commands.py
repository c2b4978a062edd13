import io
import json
import os
import sys

import pytest
from PIL import Image
from rich.console import Console

from mmseg_mamba import __version__, compat
from mmseg_mamba.utils import console

from ..helpers import refusal, run
from ..programs import shell


def test_info_lists_configs_and_back_ends(capsys):
    assert run("info", "--json") == 0
    facts = json.loads(capsys.readouterr().out)
    assert "quick/hymambanet" in facts["configs"] and facts["backends"]["torch"]["usable"]


def test_info_gives_a_networks_size(capsys):
    assert run("info", "quick/hymambanet", "--json") == 0
    facts = json.loads(capsys.readouterr().out)
    assert 0 < facts["params"] < facts["macs"] and facts["size"] == [256, 256]


def test_an_unusable_back_end_fails_at_the_start(monkeypatch, capsys):
    monkeypatch.setenv("MMSEG_MAMBA_SCAN", "cudnn")
    assert "no scan back end 'cudnn'" in refusal(capsys, "train", "quick/hymambanet", "--data", "x")


def test_the_demo_leaves_an_overlay_and_can_be_repeated(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "work_dirs/demo").mkdir(parents=True)
    assert run("demo", "--iterations", 2) == 0
    first, *_, last = capsys.readouterr().out.splitlines()
    assert "generated" in first and "demo_2" in last
    assert Image.open(last.removeprefix("Overlay: ")).mode == "RGB"
    assert "not empty" in refusal(capsys, "demo", "--work-dir", tmp_path)


def test_progress_shows_the_time_left(monkeypatch):
    shown, seconds = io.StringIO(), iter([0, 100, 110])
    monkeypatch.setattr(console, "new_console", lambda: Console(file=shown, force_terminal=False))
    monkeypatch.setattr(console, "time", type("Clock", (), {"monotonic": lambda: next(seconds)}))
    with console.ProgressMeter("Iteration", 100) as meter:
        meter.update(1)
        meter.update(11, "loss 1")
    assert shown.getvalue() == "Iteration 11/100  loss 1  0:01:29 left\n"


@pytest.mark.parametrize("program", ["import triton; {}", "try: {}\nfinally: import triton"])
def test_a_command_prints_nothing_as_python_exits(program):
    pytest.importorskip("triton")
    command = "__import__('runpy').run_module('mmseg_mamba', run_name='__main__')"
    assert shell(sys.executable, "-c", program.format(command), "--version") == f"{__version__}\n"


def test_python_gives_none_of_the_advice_that_the_command_hides(trained):
    program = f"import mmseg_mamba; mmseg_mamba.Predictor({str(trained.model)!r})"
    assert shell(sys.executable, "-c", program) == ""


def test_slow_libraries_are_imported_only_when_used():
    program = """
import sys, mmseg_mamba.cli
print(*{"timm", "torchvision", "numba", "rasterio", "av"} & set(sys.modules))
from mmseg.models import TIMMBackbone
print(TIMMBackbone("test_resnet", pretrained=False).timm_model.feature_info.channels()[0])
"""
    assert shell(sys.executable, "-c", program) == "\n32\n"


def test_a_hub_timeout_is_cut_to_what_a_socket_can_wait(monkeypatch):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "300")
    compat._bound_hub_timeouts()
    assert os.environ["HF_HUB_ETAG_TIMEOUT"] == "2147483"
    assert os.environ["HF_HUB_DOWNLOAD_TIMEOUT"] == "300"
