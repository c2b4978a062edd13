import sys
import warnings
from types import SimpleNamespace

import pytest
import torch

from mmseg_mamba.ops import backend_problems, choose_backend
from mmseg_mamba.ops.scan import backends, numba_scan
from mmseg_mamba.utils.errors import InputError


@pytest.fixture
def broken_gpu_packages(monkeypatch, tmp_path):
    (tmp_path / "selective_scan_cuda.py").write_text("raise OSError('undefined symbol: _ZN3c10')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "selective_scan_cuda", raising=False)
    for name in "triton_scan", "mamba_ssm_scan":
        monkeypatch.delitem(sys.modules, f"mmseg_mamba.ops.scan.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "triton", None)


def test_the_device_chooses():
    assert (choose_backend("cpu"), choose_backend("mps")) == ("numba", "torch")
    assert [name for name, why in backend_problems("cpu").items() if not why] == ["numba", "torch"]


def test_the_environment_overrides_only_auto(monkeypatch):
    monkeypatch.setenv("MMSEG_MAMBA_SCAN", "torch")
    assert (choose_backend("cpu"), choose_backend("cpu", "numba")) == ("torch", "numba")


def test_the_automatic_choice_moves_on_and_says_so_once(broken_gpu_packages):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [choose_backend("cuda"), choose_backend("cuda")] == ["torch", "torch"]
    (warning,) = caught
    assert "triton" in str(warning.message) and "undefined symbol" in str(warning.message)


@pytest.mark.parametrize(
    ("device", "name", "cause"),
    [
        ("cuda", "mamba-ssm", "undefined symbol"),
        ("cuda", "triton", "ModuleNotFoundError"),
        ("cpu", "triton", "needs a CUDA device"),
        ("cpu", "tritn", "Use auto, numba"),
    ],
)
def test_an_explicit_choice_fails(broken_gpu_packages, device, name, cause):
    with pytest.raises(InputError, match=cause):
        choose_backend(device, name)


@pytest.mark.parametrize("backend", ["triton", "mamba-ssm"], indirect=True)
def test_the_gpu_back_ends_pass_the_self_check(backend):
    assert backends.agrees_with_torch(
        backends.load_backend(backend.name), torch.device(backend.device)
    )


def test_the_self_check_tells_right_from_wrong():
    class WrongPlan(numba_scan.Plan):
        def backward(self, *arguments):
            return [1.1 * gradient for gradient in super().backward(*arguments)]

    wrong = SimpleNamespace(Plan=WrongPlan)
    assert backends.agrees_with_torch(numba_scan, torch.device("cpu"))
    assert not backends.agrees_with_torch(wrong, torch.device("cpu"))


@pytest.mark.parametrize(
    ("compiler", "headers", "lack"),
    [(False, True, "a C compiler at"), (True, False, "needs Python's headers")],
)
def test_triton_without_its_build_tools_says_what_to_install(
    monkeypatch, tmp_path, compiler, headers, lack
):
    def fail(name):
        if name == "triton":
            raise RuntimeError("Command '['/usr/bin/gcc', ...]' returned non-zero exit status 1")
        return __import__({"mamba-ssm": "not_installed", "torch": "torch"}[name])

    if headers:
        (tmp_path / "Python.h").touch()
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(backends.sysconfig.get_config_vars(), "INCLUDEPY", str(tmp_path))
    monkeypatch.setattr(backends.shutil, "which", lambda name: compiler and name)
    with monkeypatch.context() as patch:
        patch.setattr(backends, "load_backend", fail)
        assert lack in backend_problems("cuda")["triton"]
        with pytest.warns(UserWarning, match="many times slower.*apt install gcc"):
            assert choose_backend("cuda") == "torch"
