"""Heads: each turns feature maps into logits."""

from .base import PixelHead
from .hybridseg import FeatureConsistencyHead, GatedDecoderHead
from .ldmnet import LDMHead
from .pidnet import MultiLossPIDHead
from .slim_unet import SlimUNetHead
from .unet import HyMambaHead, UNetHead
