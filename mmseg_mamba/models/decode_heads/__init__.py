from .base import PixelHead
from .hymambanet import HyMambaHead

__all__ = ["HyMambaHead", "PixelHead"]
