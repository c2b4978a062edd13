from .consistency import ScaleConsistencyLoss
from .cross_entropy import HardPixelCrossEntropyLoss, HardPixelSampler, PixelCrossEntropyLoss
from .dice import ClassDiceLoss
from .edge import EdgeLoss, StructureLoss

__all__ = [
    "ClassDiceLoss",
    "EdgeLoss",
    "HardPixelCrossEntropyLoss",
    "HardPixelSampler",
    "PixelCrossEntropyLoss",
    "ScaleConsistencyLoss",
    "StructureLoss",
]
