from .augment import BandJitter, BandRotate
from .loading import LoadBands, LoadLabels

__all__ = ["BandJitter", "BandRotate", "LoadBands", "LoadLabels"]
