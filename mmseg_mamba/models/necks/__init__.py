"""Necks: each refines a backbone's feature maps for the head."""

from .context import ContextNeck
from .hybridseg import CrossScaleFusion
from .hymambanet import HyMambaNeck
from .ldmnet import LDMNeck
