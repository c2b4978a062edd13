"""Heads: each turns feature maps into logits."""

from .base import PixelHead
from .hybridseg import FeatureConsistencyHead, GatedDecoderHead
from .ldmnet import LDMHead
from .pidnet import MultiLossPIDHead
from .unet import HyMambaHead, UNetHead
