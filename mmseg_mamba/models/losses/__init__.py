"""Losses that work in any MMSeg head, with one output channel or several."""

from .consistency import ScaleConsistencyLoss
from .cross_entropy import HardPixelCrossEntropyLoss, HardPixelSampler, PixelCrossEntropyLoss
from .dice import ClassDiceLoss
from .edge import EdgeLoss, StructureLoss
