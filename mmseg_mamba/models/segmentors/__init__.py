"""Whole models that predict in tiles, or from several views."""

from .multi_view import MultiViewTTAModel
from .tiled import TiledEncoderDecoder
