"""Reads `dataset.yaml`."""

import difflib
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from ..geo.bands import Band, parse_bands
from ..geo.missing import parse_nodata
from ..io.masks import Value
from ..utils.errors import InputError
from ..utils.labels import MAX_CLASSES
from .legend.declared import OTHER, Legend, colour_advice, parse_value

# Notepad adds ".txt", and Windows hides it.
_FILE_NAMES = ("dataset.yaml", "dataset.yml", "dataset.yaml.txt")
_NEEDS_QUOTES = "a colour needs quotes, as in '#E2A929'"
_SLIPS = {
    "\t": "use spaces, not a tab",
    "[\xa0\u3000]": "it has a no-break or wide space; type a plain one",
    "^```": "remove the code fence",
    r"[\[,] *#[0-9A-Fa-f]{6}": _NEEDS_QUOTES,
    r"^[^:#]+:[^ ]": "put a space after the colon",
}
_DEEPEST, _MOST_VALUES, _MOST_BYTES = 12, 100_000, 10**6
_NOTHING: tuple[object, ...] = ("", "null", "~", [])


@dataclass(frozen=True)
class FolderSpec:
    legend: Legend | None = None
    images: str = "images"
    masks: str = "masks"
    image_suffix: str = ""
    mask_suffix: str = ""
    resize: tuple[int, ...] | None = None  # height, width
    bands: tuple[Band, ...] | None = None
    nodata: float | None = None


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that a class named `no` or a suffix `_01` survives."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Refuse nesting and aliases that would take more time or memory than any real file."""
        self.depth += 1
        if self.depth > _DEEPEST:
            raise ValueError("it is nested too deeply")
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if not hasattr(node, "count"):  # an alias gives a node that has been counted
            parts = node.value if isinstance(node, yaml.CollectionNode) else []
            parts = chain(*parts) if isinstance(node, yaml.MappingNode) else parts
            node.count = 1 + sum(part.count for part in parts)
        if node.count > _MOST_VALUES:
            raise ValueError(f"it holds more than {_MOST_VALUES} values")
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise ValueError(f"{key.value!r} is given again on line {key.start_mark.line + 1}")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_yaml(path: Path) -> Any:
    """With every scalar as text. Raises ValueError or YAML's errors."""
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError("it is larger than 1 MB")
    return yaml.load(path.read_bytes(), _TextLoader)


def read_spec(root: Path) -> FolderSpec:
    """The folder's `dataset.yaml`, or the defaults if it has none."""
    files = {path.name.lower(): path for path in sorted(root.iterdir())}
    path = next((files[name] for name in _FILE_NAMES if name in files), None)
    if path is None:
        return FolderSpec()
    try:
        settings = load_yaml(path) or {}
        is_yolos = isinstance(settings, dict) and "names" in settings and "train" in settings
        return FolderSpec() if is_yolos else _parse(settings)
    except yaml.reader.ReaderError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}: {_explained(error)}.") from None
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: {error}.") from None


def _explained(error: yaml.MarkedYAMLError) -> str:
    """Describe a YAML error by what was typed, where YAML would describe its parser's state."""
    marks = [mark for mark in (error.context_mark, error.problem_mark) if mark is not None]
    lines = [*(marks[0].buffer or "").rstrip("\0").splitlines(), ""]
    # A slip often shows only on the next line.
    near = [n for mark in marks for n in (mark.line, mark.line - 1) if 0 <= n < len(lines)]
    for number in near:
        for pattern, advice in _SLIPS.items():
            if re.search(pattern, lines[number]):
                return f"line {number + 1}, {lines[number]!r}: {advice}"
    return f"line {marks[-1].line + 1} is not valid YAML: {error.problem}"


@contextmanager
def _noting(mistakes: list[str]) -> Iterator[None]:
    """Go on after a mistake, so that all are reported at once."""
    try:
        yield
    except ValueError as error:
        mistakes.append(str(error))


def _parse(settings: Any) -> FolderSpec:
    if not isinstance(settings, dict):
        raise ValueError("expected settings such as 'classes:', each at the start of a line")
    mistakes = [_not_a_setting(key) for key in settings if key not in _KEYS]
    if settings.get("ignore") == "":
        mistakes.append(f"'ignore' has no value; {_NEEDS_QUOTES}")
    settings = {key: value for key, value in settings.items() if value not in _NOTHING}

    fields: dict[str, Any] = {}
    for key in (key for key in _FIELDS if key in settings):
        with _noting(mistakes):
            fields[key] = _FIELDS[key](key, settings[key])
    with _noting(mistakes):
        if "classes" in settings:
            fields["legend"] = parse_legend(settings)
        elif "ignore" in settings and not mistakes:
            raise ValueError("'ignore' needs 'classes' too, with lines such as 'water: 255'")
    if mistakes:
        raise ValueError(".\n  ".join(mistakes))
    return FolderSpec(**fields)


def _not_a_setting(key: str) -> str:
    if close := difflib.get_close_matches(key.lower(), _KEYS, 1):
        return f"{key!r} is not a setting; did you mean {close[0]!r}"
    return (
        f"{key!r} is not a setting; the settings are {', '.join(_KEYS)}, "
        "and a class is indented under 'classes:' with plain spaces"
    )


def _as_list(written: Any) -> list[Any]:
    return written if isinstance(written, list) else [written]


def _name(key: str, written: Any) -> str:
    if not isinstance(written, str):
        raise ValueError(f"{key!r} must be one name, not {written}")
    return written


def _counts(key: str, written: Any) -> tuple[int, ...]:
    if not all(str(number).isdecimal() and int(number) > 0 for number in _as_list(written)):
        raise ValueError(f"{key!r} must list whole numbers from 1 in brackets, not {written}")
    return tuple(map(int, _as_list(written)))


def _size(key: str, written: Any) -> tuple[int, ...]:
    if len(_as_list(written)) != 2:
        raise ValueError(f"{key!r} must be [height, width], not {written}")
    return _counts(key, written)


def _bands(key: str, written: Any) -> tuple[Band, ...] | None:
    listed = _as_list(written)
    if not all(
        re.fullmatch(r"0*[1-9]\d*|[^\W\d][^,]*", b) if isinstance(b, str) else False for b in listed
    ):
        raise ValueError(
            f"{key!r} must list names, or whole numbers from 1, in brackets, not {written}"
        )
    return parse_bands(listed)


def _nodata(key: str, written: Any) -> float | None:
    try:
        return parse_nodata(written)
    except InputError:
        raise ValueError(f"{key!r} must be one number or 'none', not {written}") from None


_FIELDS = {
    "images": _name, "masks": _name, "image_suffix": _name, "mask_suffix": _name,
    "resize": _size, "bands": _bands, "nodata": _nodata,
}  # fmt: skip
_KEYS = ("classes", "ignore", *_FIELDS)


def parse_legend(settings: dict[str, Any]) -> Legend:
    """From `classes` and `ignore` as text. Raises ValueError."""
    classes = settings.get("classes")
    if isinstance(classes, list):
        raise ValueError("each of 'classes' needs its mask value and no dash, as in 'water: 255'")
    if not isinstance(classes, dict) or not 2 <= len(classes) <= MAX_CLASSES:
        example = "'water: 255', with a space after the colon"
        raise ValueError(f"'classes' must have 2 to {MAX_CLASSES} lines such as {example}")

    written = {f"class {name!r}": values for name, values in classes.items()}
    written |= {"'ignore'": settings["ignore"]} if "ignore" in settings else {}
    owners: dict[Value, str] = {}
    found: dict[str, list[Value]] = {}
    mistakes: list[str] = []
    for owner, texts in written.items():
        with _noting(mistakes):
            found[owner] = [_value(owner, text) for text in _as_list(texts) or [""]]
            for value in found[owner]:
                claim = OTHER if value == OTHER else parse_value(value)
                if owners.setdefault(claim, owner) != owner:
                    hint = colour_advice(found[owner]) or colour_advice(found[owners[claim]])
                    clash = f"{owners[claim]} and {owner} both claim {value}"
                    raise ValueError(f"{clash}; {hint}" if hint else clash)
    if mistakes:
        raise ValueError(".\n  ".join(mistakes))
    ignore = found.pop("'ignore'", [])
    return Legend(list(classes), list(found.values()), ignore)


def _value(owner: str, text: Any) -> Value:
    if text in _NOTHING:
        raise ValueError(f"{owner} has no value; {_NEEDS_QUOTES}")
    if str(text).lower() == OTHER:
        return OTHER
    try:
        value = parse_value(text)
    except ValueError:
        raise ValueError(
            f"{owner} has the value {text!r}, which is not a number, a quoted colour such as "
            "'#E2A929' or 'other'"
            + ". The name comes first, as in 'water: 255'"
            * bool(re.fullmatch(r"class '\d+'", owner))
        ) from None
    # NaN stays text too, since neither a saved config nor JSON can spell it as a number.
    return text if text[0] == "#" or isinstance(value, str) or not math.isfinite(value) else value
