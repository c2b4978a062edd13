from .hybridseg import CrossScaleFusion
from .hymambanet import HyMambaNeck
from .ldmnet import LDMNeck

__all__ = ["CrossScaleFusion", "HyMambaNeck", "LDMNeck"]
