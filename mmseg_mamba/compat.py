"""The only place that adapts MMSeg, MMEngine or MMCV to today's torch. Importing it does so."""

import atexit
import importlib
import importlib.util
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.dist import init_dist, is_distributed
from mmengine.logging import HistoryBuffer

from .errors import InputError


class _MissingExtension:
    """Stands in for MMCV's compiled ops, which MMSeg imports even where nothing calls them."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)

        def fail(*args: Any, **kwargs: Any) -> None:
            raise RuntimeError(f"{name} is a compiled op: replace mmcv-lite with mmcv to use it.")

        return fail


@contextmanager
def _compiled_ops_optional() -> Iterator[None]:
    if importlib.util.find_spec("mmcv._ext") is not None:
        yield
        return
    with mock.patch("mmcv.utils.ext_loader.load_ext", return_value=_MissingExtension()):
        yield


def _import_mmseg() -> None:
    # Their import warns of deprecations in torch, which no user of ours can act on.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with _compiled_ops_optional():
            importlib.import_module("mmseg.utils").register_all_modules(init_default_scope=False)


def _history_statistic(owner: object, name: str) -> Any:
    """`getattr`, cut down to the one use that MMEngine's checkpoints make of it."""
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise ValueError(f"A checkpoint may not look up {name!r}.")
    return getattr(HistoryBuffer, name)


def _allow_mmengine_checkpoints() -> None:
    """Let torch's safe loading, the default from 2.6, read the logs in MMEngine's checkpoints."""
    if torch.__version__ < "2.6":
        return
    rebuilders: dict[str, Any] = {
        "_reconstruct": np.zeros(0).__reduce__()[0],
        "scalar": np.float64(0).__reduce__()[0],
    }
    number_types = (np.float32, np.float64, np.int32, np.int64)
    allowed: list[Any] = [HistoryBuffer, np.ndarray, np.dtype]
    allowed += [type(np.dtype(kind)) for kind in number_types]
    allowed += [(_history_statistic, "builtins.getattr")]
    allowed += [
        (function, f"numpy.{core}.multiarray.{name}")
        for name, function in rebuilders.items()
        for core in ("core", "_core")  # as written by NumPy 1 and by NumPy 2
    ]
    torch.serialization.add_safe_globals(allowed)


def usable_device(wanted: str | torch.device | None) -> torch.device:
    """`wanted`, or else the best device there is."""
    try:
        return torch.empty(0, device=wanted or get_device()).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"The device {wanted} can't be used: {reason}.") from None


def use_device(wanted: str) -> None:
    """Have MMEngine run on `wanted`. It has no setting for that, and takes the best it finds."""
    device = usable_device(wanted)
    importlib.import_module("mmengine.device.utils").DEVICE = device.type  # type: ignore[attr-defined]
    if device.type == "cuda":
        torch.cuda.set_device(device)


def join_process_group(launcher: str, settings: dict[str, Any]) -> None:
    """MMEngine's `init_dist`, which assumes a GPU, and torchrun on CPUs too."""
    if launcher == "none" or is_distributed():
        return
    if launcher == "pytorch" and "RANK" not in os.environ:
        raise InputError("--launcher pytorch is for processes that torchrun has started.")
    if launcher == "pytorch" and get_device() == "cpu":
        torch.distributed.init_process_group("gloo")
    else:
        init_dist(launcher, **settings)
    # A group's thread that is still at work while Python shuts down aborts the process.
    atexit.register(_leave_process_group)


def _leave_process_group() -> None:
    if is_distributed():
        torch.distributed.destroy_process_group()


_import_mmseg()
_allow_mmengine_checkpoints()
