"""Trains a model: MMEngine's runner, with our hooks, checkpoints and loops."""

from .amp import CpuAmpOptimWrapper
from .loops import ResumableIterLoop
from .optimiser import GroupedOptimWrapperConstructor, MuonAdamW
from .pixel_runner import PixelRunner
from .runner import SegRunner
