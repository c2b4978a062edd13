from .multi_view import MultiViewTTAModel
from .tiled import TiledEncoderDecoder

__all__ = ["MultiViewTTAModel", "TiledEncoderDecoder"]
