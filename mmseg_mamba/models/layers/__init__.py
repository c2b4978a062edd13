from .conv_blocks import ChannelAttention, EnhancedVGGBlock, PlainUNetBlock
from .enhancers import FrequencyEnhancer, MultiScaleEnhancer, SkipEnhancer
from .mamba import MambaMixer
from .mamba_fusion import MambaFusion

__all__ = [
    "ChannelAttention",
    "EnhancedVGGBlock",
    "FrequencyEnhancer",
    "MambaFusion",
    "MambaMixer",
    "MultiScaleEnhancer",
    "PlainUNetBlock",
    "SkipEnhancer",
]
