from .hybridseg import SADMEncoder
from .hymambanet import HyMambaEncoder
from .ldmnet import DDRNetTrunk, LDMBackbone
from .structure_aware import PreprocessedBackbone, StructureAwarePreprocessing

__all__ = [
    "DDRNetTrunk",
    "HyMambaEncoder",
    "LDMBackbone",
    "PreprocessedBackbone",
    "SADMEncoder",
    "StructureAwarePreprocessing",
]
