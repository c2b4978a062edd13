"""The networks' parts, registered with MMSeg."""

from . import backbones, data_preprocessor, decode_heads, layers, losses, necks, segmentors

__all__ = [
    "backbones",
    "data_preprocessor",
    "decode_heads",
    "layers",
    "losses",
    "necks",
    "segmentors",
]
