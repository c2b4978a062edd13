"""Backbones: each turns an image into feature maps, listed from fine to coarse."""

from .hybridseg import SADMEncoder
from .hymambanet import HyMambaEncoder
from .ldmnet import DDRNetTrunk, LDMBackbone
from .mobilenetv2 import BandMobileNetV2
from .structure_aware import PreprocessedBackbone, StructureAwarePreprocessing
from .timm_encoder import TimmEncoder
from .vmamba import VMamba
