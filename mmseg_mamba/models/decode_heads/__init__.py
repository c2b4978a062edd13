from .base import PixelHead
from .hybridseg import FeatureConsistencyHead, GatedDecoderHead
from .hymambanet import HyMambaHead
from .ldmnet import LDMHead

__all__ = ["FeatureConsistencyHead", "GatedDecoderHead", "HyMambaHead", "LDMHead", "PixelHead"]
