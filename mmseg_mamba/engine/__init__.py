"""From a config and data to a trained or tested model."""

from .loops import ResumableIterLoop
from .mixed_precision import CpuAmpOptimWrapper
from .runner import SegRunner

__all__ = ["CpuAmpOptimWrapper", "ResumableIterLoop", "SegRunner"]
