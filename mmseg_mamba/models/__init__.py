"""The networks' parts, registered with MMSeg."""

from . import backbones, classic, data_preprocessor, decode_heads, layers, losses, necks, segmentors
from .backbones import VMamba
from .mamba_ssm_layers import Mamba, Mamba2
