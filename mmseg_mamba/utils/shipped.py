"""Where the shipped configs are, in an install or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = _PACKAGE / ".mim" / "configs"
CONFIGS = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "configs"


def shipped_base(base: str) -> Path | None:
    """The file of an entry in `_base_` such as "mmseg_mamba::auto/small.py"; None for any other."""
    package, _, name = base.partition("::")
    is_ours = name and package.replace("-", "_") == "mmseg_mamba"
    return CONFIGS / f"{name.removesuffix('.py')}.py" if is_ours else None
