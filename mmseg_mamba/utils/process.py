"""Settings of the whole process, for commands and their workers but not for library calls."""

import atexit
import ctypes
import gc
import importlib
import logging
import os
import platform
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from mmengine.logging import MMLogger

from .errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def quieten_libraries() -> None:
    """Hide the libraries' warnings about their own deprecations, and their advice on configs."""
    warnings.filterwarnings("ignore", module=r"(mmseg|mmengine|mmcv|PIL)\.")
    warnings.filterwarnings("ignore", category=FutureWarning)
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "0")  # its messages repeat a stream's password
    MMLogger.get_instance("mmengine").setLevel(logging.ERROR)


@cache  # once: later, there would be garbage among them
def keep_imported_objects() -> None:
    """Exclude the libraries' objects from garbage collection, which would search them in vain."""
    gc.freeze()
    atexit.register(_release_triton, "triton" in sys.modules)


def _release_triton(was_frozen: bool) -> None:
    """From 3.9, Triton prints a long report on any of its objects that outlive Python.

    Unfreezing adds seconds to the exit, so it is for where a frozen object may hold one of them.
    """
    if "triton" in sys.modules and (was_frozen or torch.cuda.is_initialized()):
        gc.unfreeze()


def use_huge_pages() -> None:
    """Ask torch for huge pages on Linux, where page faults can cost more than computing.

    torch reads this as it makes its first tensor.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def reuse_freed_memory() -> None:
    """Stop glibc from returning large tensors to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def import_modules(modules: Sequence[str]) -> None:
    for module in modules:
        if not module or module.startswith("."):
            raise InputError(f"--import takes a module's name, such as my_parts, not {module!r}.")
        sys.path.append(str(Path.cwd()))  # an installed command does not look here by itself
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"--import {module} failed: {error}.") from None
