"""Reads the arguments that several commands take."""

import math
from collections.abc import Sequence
from pathlib import Path

from ..geo.source import NO_CLOUD_MASK, Clouds
from ..utils.errors import InputError

PathLike = str | Path
Paths = PathLike | Sequence[PathLike]


def listed(paths: Paths) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | Path) else paths


def as_paths(paths: Paths) -> list[Path]:
    return list(map(Path, listed(paths)))


def check_simplify(metres: float, polygons: bool) -> None:
    if metres and not (polygons and 0 < metres < math.inf):
        raise InputError("--simplify takes metres above 0, and needs polygons.")


def parse_clouds(mask: PathLike | None, values: Sequence[float] | None) -> Clouds:
    if values and mask in (None, NO_CLOUD_MASK):
        raise InputError("--cloud-values needs --cloud-mask.")
    if not mask or mask == NO_CLOUD_MASK:
        return Clouds(NO_CLOUD_MASK if mask else None)
    return Clouds(str(Path(mask).absolute()), values)
