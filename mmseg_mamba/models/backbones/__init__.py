from .hymambanet import HyMambaEncoder

__all__ = ["HyMambaEncoder"]
