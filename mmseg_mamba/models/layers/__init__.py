"""The blocks from which backbones, necks and heads are built."""

from .attention import AttentionMixer
from .branch_fusion import AttentionalFeatureFusion, RecombineAttention
from .contrast_conv import ContrastConv
from .conv_blocks import ChannelAttention, EnhancedVGGBlock, PlainUNetBlock
from .deformable_mamba import DeformableMambaBlock, DeformableSampler
from .enhancers import FrequencyEnhancer, MultiScaleEnhancer, SkipEnhancer
from .feature_fusion_mamba import FeatureFusionMamba
from .mamba import MambaMixer
from .mamba2 import Mamba2Mixer
from .mamba_fusion import MambaFusion
