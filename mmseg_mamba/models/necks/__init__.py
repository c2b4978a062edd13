from .hymambanet import HyMambaNeck

__all__ = ["HyMambaNeck"]
