"""Takes one image or scene, and returns its mask."""

from .predictor import Predictor
