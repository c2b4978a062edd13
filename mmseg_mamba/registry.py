"""Registers our models' parts so that they never collide with a user's own.

A part answers to `mmseg_mamba.Name` always, and to `Name` unless MMSeg's registry has one too.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import mmengine
import mmseg.registry

Class = TypeVar("Class", bound=type)

SCOPE = "mmseg_mamba"
MODELS = mmengine.Registry("model", parent=mmengine.MODELS, scope=SCOPE)


def register_part(part: Class) -> Class:
    MODELS.register_module(module=part)
    if part.__name__ not in mmengine.MODELS.module_dict:  # MMSeg looks here after its own registry
        mmengine.MODELS.register_module(module=part)
    return part


def with_stored_names(config: Any) -> Any:
    """A config as `model.pth` stores it, where a plain name means our part if we have one."""

    def stored(name: str) -> str:
        is_shadowed = name in MODELS.module_dict and name in mmseg.registry.MODELS.module_dict
        return f"mmseg.{name}" if is_shadowed else name.removeprefix(f"{SCOPE}.")

    return _renamed(config, stored)


def with_scoped_names(config: Any) -> Any:
    """The reverse of `with_stored_names`."""
    return _renamed(config, lambda name: f"{SCOPE}.{name}" if name in MODELS.module_dict else name)


def _renamed(config: Any, rename: Callable[[str], str]) -> Any:
    if isinstance(config, list | tuple):
        return type(config)(_renamed(item, rename) for item in config)
    if not isinstance(config, Mapping):
        return config
    return {
        key: rename(value) if key == "type" and isinstance(value, str) else _renamed(value, rename)
        for key, value in config.items()
    }
