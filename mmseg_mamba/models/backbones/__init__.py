from .hybridseg import SADMEncoder
from .hymambanet import HyMambaEncoder
from .ldmnet import DDRNetTrunk, LDMBackbone
from .mobilenetv2 import BandMobileNetV2
from .structure_aware import PreprocessedBackbone, StructureAwarePreprocessing

__all__ = [
    "BandMobileNetV2",
    "DDRNetTrunk",
    "HyMambaEncoder",
    "LDMBackbone",
    "PreprocessedBackbone",
    "SADMEncoder",
    "StructureAwarePreprocessing",
]
