"""Reads `dataset.yaml`."""

import difflib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from .legend import MAX_CLASSES, OTHER, Legend, parse_value
from .masks import Value

_FILE_NAMES = ("dataset.yaml", "dataset.yml")
_KEYS = ("classes", "ignore", "images", "masks", "mask_suffix", "resize", "bands")
_NOTHING: tuple[object, ...] = ("", "null", "~", [])


@dataclass(frozen=True)
class FolderSpec:
    legend: Legend | None = None
    images: str = "images"
    masks: str = "masks"
    mask_suffix: str = ""
    resize: tuple[int, ...] | None = None  # height, width
    bands: tuple[int, ...] | None = None  # from 1


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that a class named `no` or a suffix `_01` survives."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, key in enumerate(keys):
            if key in keys[:index]:
                line = node.value[index][0].start_mark.line + 1
                raise ValueError(f"{key!r} is given again on line {line}")
        return super().construct_mapping(node, deep)


def read_spec(root: Path) -> FolderSpec:
    """The folder's `dataset.yaml`, or the defaults if it has none."""
    path = next((root / name for name in _FILE_NAMES if (root / name).exists()), None)
    if path is None:
        return FolderSpec()
    try:
        with path.open("rb") as stream:
            return _parse(yaml.load(stream, _TextLoader) or {})
    except (yaml.YAMLError, ValueError, OSError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split()).rstrip('.')}.") from None


def _parse(settings: Any) -> FolderSpec:
    if not isinstance(settings, dict):
        raise ValueError("expected settings such as 'classes:', each at the start of a line")
    for key in settings.keys() - _KEYS:
        close = difflib.get_close_matches(key.lower(), _KEYS, 1)
        hint = f"did you mean {close[0]!r}" if close else f"the settings are {', '.join(_KEYS)}"
        raise ValueError(f"{key!r} is not a setting; {hint}")
    if settings.get("ignore") == "":
        raise ValueError("'ignore' has no value; a colour needs quotes, as in '#E2A929'")
    settings = {key: value for key, value in settings.items() if value not in _NOTHING}

    names = {key: settings[key] for key in ("images", "masks", "mask_suffix") if key in settings}
    for key, name in names.items():
        if not isinstance(name, str):
            raise ValueError(f"{key!r} must be one name, not {name}")
    resize, bands = (_counts(settings, key) for key in ("resize", "bands"))
    if resize is not None and len(resize) != 2:
        raise ValueError("'resize' must be [height, width]")
    legend = parse_legend(settings) if settings.keys() & {"classes", "ignore"} else None
    return FolderSpec(legend, resize=resize, bands=bands, **names)


def _as_list(written: Any) -> list[Any]:
    return written if isinstance(written, list) else [written]


def _counts(settings: dict[str, Any], key: str) -> tuple[int, ...] | None:
    if key not in settings:
        return None
    written = _as_list(settings[key])
    if not all(str(number).isdecimal() and int(number) > 0 for number in written):
        raise ValueError(f"{key!r} must list whole numbers from 1 in brackets, not {settings[key]}")
    return tuple(map(int, written))


def parse_legend(settings: dict[str, Any]) -> Legend:
    """From `classes` and `ignore` as text. Raises ValueError."""
    classes = settings.get("classes")
    if isinstance(classes, list) and all(isinstance(name, str) for name in classes):
        raise ValueError("each of 'classes' needs its mask value, as in 'water: 255'")
    if not isinstance(classes, dict) or not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"'classes' must have 2 to {MAX_CLASSES} lines such as 'water: 255'")

    owners: dict[Value, str] = {}

    def values_of(owner: str, written: Any) -> list[Value]:
        if written in _NOTHING:
            raise ValueError(f"{owner} has no value; a colour needs quotes, as in '#E2A929'")
        values: list[Value] = []
        for text in _as_list(written):
            try:
                is_other = str(text).lower() == OTHER and owner != "'ignore'"
                value = OTHER if is_other else parse_value(text)
            except ValueError:
                kinds = "a number, a quoted colour such as '#E2A929' or, for a class, 'other'"
                raise ValueError(f"{owner} has the value {text!r}, which is not {kinds}") from None
            if owners.setdefault(value, owner) != owner:
                raise ValueError(f"{owners[value]} and {owner} both claim {text}")
            values.append(text if text[0] == "#" else value)
        return values

    values = [values_of(f"class {name!r}", written) for name, written in classes.items()]
    ignore = values_of("'ignore'", settings["ignore"]) if "ignore" in settings else []
    return Legend(list(classes), values, ignore)
