"""Pipeline steps that load and augment images of any bands and depth."""

from .augment import AlignedResize, BandJitter, BandRotate, QuarterTurn
from .loading import LoadBands, LoadLabels
