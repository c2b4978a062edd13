"""The only place that adapts MMSeg, MMEngine or MMCV to current Python and torch, when imported."""

import atexit
import builtins
import gc
import importlib
import importlib.util
import os
import pickle
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from mmengine.config import Config
from mmengine.config.utils import MODULE2PACKAGE
from mmengine.device import get_device
from mmengine.dist import init_dist, is_distributed
from mmengine.logging import HistoryBuffer
from mmengine.model.utils import _BatchNormXd

from .utils.errors import InputError
from .utils.shipped import shipped_base

RevertedSyncBatchNorm: Any = _BatchNormXd  # what MMEngine makes of SyncBN in a single process

# What starts a launcher's processes, and a variable that it gives them.
_LAUNCHERS = {
    "pytorch": ("torchrun", "RANK"),
    "slurm": ("srun", "SLURM_PROCID"),
    "mpi": ("mpirun", "OMPI_COMM_WORLD_RANK"),
}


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


class _TimmAtFirstUse:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module("timm"), name)


@contextmanager
def _timm_deferred() -> Iterator[None]:
    """MMSeg imports timm for one backbone, which would be a quarter of every command's start."""
    usual = builtins.__import__

    def deferring(name: str, *args: Any, **kwargs: Any) -> Any:
        importer = (args[0] or {}).get("__name__") if name == "timm" and args else None
        if importer == "mmseg.models.backbones.timm_backbone" and importlib.util.find_spec(name):
            return _TimmAtFirstUse()
        return usual(name, *args, **kwargs)

    with mock.patch("builtins.__import__", deferring):
        yield


def _check_mmcv() -> None:
    try:
        importlib.import_module("mmseg")
    except AssertionError as error:  # whose own advice names only the lower bound
        if "MMCV" not in str(error):
            raise
        found = importlib.import_module("mmcv").__version__
        raise ImportError(f"MMSeg needs mmcv or mmcv-lite >=2.1,<2.2, not {found}.") from None


def _import_mmseg() -> None:
    # Their import warns of deprecations in torch, which no user of ours can act on.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with _compiled_ops_optional(), _timm_deferred():
            _check_mmcv()
            importlib.import_module("mmseg.utils").register_all_modules(init_default_scope=False)


def _look_for_compiled_ops_without_find_loader() -> None:
    """MMEngine and MMCV look for them with `pkgutil.find_loader`, which Python 3.14 dropped."""
    for name in "mmengine.utils.dl_utils.misc", "mmcv.utils.ext_loader":
        module: Any = importlib.import_module(name)
        if hasattr(module, "pkgutil"):
            module.pkgutil = SimpleNamespace(find_loader=importlib.util.find_spec)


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
    allowed += [(OrderedDict, "yacs.config.CfgNode")]  # the settings in VMamba's checkpoints
    allowed += [
        (function, f"numpy.{core}.multiarray.{name}")
        for name, function in rebuilders.items()
        for core in ("core", "_core")  # as written by NumPy 1 and by NumPy 2
    ]
    torch.serialization.add_safe_globals(allowed)


@contextmanager
def only_safe_loading(source: str) -> Iterator[None]:
    """Hold MMEngine to safe loading, which it turns off for whatever it downloads."""
    if torch.__version__ < "2.6":  # there it protects from nothing, and refuses MMSeg's own files
        yield
        return
    forced = {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "0"}
    earlier = {name: os.environ.get(name) for name in forced}
    os.environ.update(forced)
    try:
        yield
    except pickle.UnpicklingError:
        raise InputError(
            f"{source} can't be loaded: not a checkpoint, or one that could run code."
        ) from None
    finally:
        for name, value in earlier.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _package_spec(package: str) -> Any:
    modules = {name: module for module, name in MODULE2PACKAGE.items()}
    return importlib.util.find_spec(modules.get(package, package))


def _find_config_bases_without_pkg_resources() -> None:
    """Let MMEngine find `mmseg::` bases without pkg_resources. setuptools 82 dropped it, and the
    old one that installing mim brings fails from Python 3.12."""
    configs: Any = importlib.import_module("mmengine.config.config")
    configs.is_installed = lambda package: _package_spec(package) is not None
    configs.get_installed_path = lambda package: str(Path(_package_spec(package).origin).parent)


def _find_our_config_bases() -> None:
    """Let a config inherit from "mmseg_mamba::auto/small.py"."""
    others = Config._get_cfg_path
    mmsegs = Path(_package_spec("mmseg").origin).parent / ".mim/configs"

    def locate(base: str, filename: str) -> tuple[str, str | None]:
        if ours := shipped_base(base):
            return str(ours), None  # with no scope: our configs name MMSeg's parts plainly
        # MMEngine would come to the same file, after parsing the metafiles of all MMSeg's models.
        scope, _, name = base.partition("::")
        if scope == "mmseg" and (mmsegs / name).is_file():
            return str(mmsegs / name), scope
        return others(base, filename)

    Config._get_cfg_path = staticmethod(locate)  # type: ignore[method-assign]


def stated_bases(path: Path) -> list[str]:
    return Config._get_base_files(str(path))


def set_formatting(config: Config, on: bool) -> None:
    """Set whether `pretty_text` runs yapf, which would slow down every checkpoint."""
    object.__setattr__(config, "_format_python_code", on)


def usable_device(wanted: str | torch.device | None) -> torch.device:
    """Return the `wanted` device, or else the best one. Raises if it can't be used."""
    try:
        return torch.empty(0, device=wanted or get_device()).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"The device {wanted} can't be used: {reason}.") from None


def native_half_types(device: torch.device) -> list[str]:
    """The 16-bit types in which the hardware computes, the more precise first."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return [name for name, first in (("float16", 7), ("bfloat16", 8)) if generation >= first]
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)  # from torch 2.4
    return ["bfloat16"] if device.type == "cpu" and has_bfloat16() else []


def has_hooks(module: torch.nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def before_loading(module: torch.nn.Module, hook: Callable[..., None]) -> Any:
    """Call `hook(module, state_dict, prefix, ...)` as weights are loaded, also by MMEngine."""
    return module._register_load_state_dict_pre_hook(hook, with_module=True)


def device_name(device: torch.device) -> str:
    """The hardware, as reported beside a timing."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{device.type}, {torch.get_num_threads()} threads"


@contextmanager
def using_device(wanted: str | None) -> Iterator[None]:
    """Have MMEngine run on `wanted`. It has no setting for that, and takes the best it finds."""
    if not wanted:
        yield
        return
    device = usable_device(wanted)
    on_its_gpu = torch.cuda.device(device) if device.type == "cuda" else nullcontext()
    with mock.patch("mmengine.device.utils.DEVICE", device.type), on_its_gpu:
        yield


def join_process_group(launcher: str, settings: dict[str, Any]) -> None:
    """MMEngine's `init_dist`, which assumes a GPU, on CPUs too."""
    if launcher == "none" or is_distributed():
        return
    starter, variable = _LAUNCHERS.get(launcher, (None, None))
    if variable and variable not in os.environ:
        raise InputError(f"--launcher {launcher} is for processes that {starter} has started.")
    if get_device() == "cpu":
        with mock.patch("torch.cuda.set_device"):
            init_dist(launcher, **{**settings, "backend": "gloo"})
    else:
        init_dist(launcher, **settings)
    # A group's thread that is still at work while Python shuts down aborts the process.
    atexit.register(_leave_process_group)


def _leave_process_group() -> None:
    if is_distributed():
        gc.collect()  # or a finished runner's model would keep the group, and its threads, alive
        torch.distributed.destroy_process_group()


def _drop_mmsegs_needless_advice() -> None:
    """It is given for every head, loss or run, about MMSeg's own code or a choice of ours."""
    for advice in r"``build_\w+`` would be", "For binary segmentation", "The draw is False":
        warnings.filterwarnings("ignore", advice, UserWarning, r"mmseg\.")


def _bound_hub_timeouts() -> None:
    """Given more than 2^31 ms, the hub's client overflows whenever a connection has to wait."""
    longest = 2**31 // 1000
    for name in "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT":
        if os.environ.get(name, "").isdecimal() and int(os.environ[name]) > longest:
            os.environ[name] = str(longest)


# These libraries read their switches as they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
_bound_hub_timeouts()
_import_mmseg()
_drop_mmsegs_needless_advice()
_look_for_compiled_ops_without_find_loader()
_allow_mmengine_checkpoints()
_find_config_bases_without_pkg_resources()
_find_our_config_bases()


def compiler_settings(graphs_a_function: int) -> None:
    """Set up `torch.compile` for blocks that come in several shapes."""
    from torch._dynamo import config as dynamo
    from torch._functorch import config as autograd
    from torch._inductor import config as inductor

    dynamo.cache_size_limit = max(dynamo.cache_size_limit, graphs_a_function)
    # From torch 2.9. A failure then comes in the forward pass, which can be done again eagerly.
    if hasattr(autograd, "force_non_lazy_backward_lowering"):
        autograd.force_non_lazy_backward_lowering = True
    # On a GPU, torch 2.11 fails an assertion in this fusion, on HyMambaNet's backward pass.
    if hasattr(inductor.triton, "mix_order_reduction"):
        inductor.triton.mix_order_reduction = False
