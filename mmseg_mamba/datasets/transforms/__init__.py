from .augment import BandJitter, BandRotate
from .loading import LoadBands, LoadLabels
from .resize import AlignedResize

__all__ = ["AlignedResize", "BandJitter", "BandRotate", "LoadBands", "LoadLabels"]
