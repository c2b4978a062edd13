"""From a config and data to a trained or tested model."""

from .loops import ResumableIterLoop
from .mixed_precision import CpuAmpOptimWrapper
from .pixel_runner import PixelRunner
from .runner import SegRunner

__all__ = ["CpuAmpOptimWrapper", "PixelRunner", "ResumableIterLoop", "SegRunner"]
