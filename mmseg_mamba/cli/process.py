"""Settings of the whole process, which a command may change and a library may not."""

import ctypes
import gc
import logging
import os
import platform
import warnings
from functools import cache

from mmengine.logging import MMLogger

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def quieten_libraries() -> None:
    """Their warnings are about their own deprecations, or advice that our configs have weighed."""
    warnings.filterwarnings("ignore", module=r"(mmseg|mmengine|mmcv|PIL)\.")
    warnings.filterwarnings("ignore", category=FutureWarning)
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "0")  # its messages repeat a stream's password
    MMLogger.get_instance("mmengine").setLevel(logging.ERROR)


@cache  # once: later, there would be garbage among them
def keep_imported_objects() -> None:
    """Spare the collector the libraries' objects, above all as Python exits."""
    gc.freeze()


def use_huge_pages() -> None:
    """On Linux, faulting large tensors in 4 kB at a time can cost more than computing them.

    torch reads this as it makes its first tensor.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and every step then faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
