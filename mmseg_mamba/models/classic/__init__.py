"""Models that classify each pixel by its own bands. They are fitted, not trained."""

from .base import FittedHead, RawBands
from .forest import RandomForestHead
from .support_vectors import SupportVectorHead
from .water_index import WaterIndexHead
