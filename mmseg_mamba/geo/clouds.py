"""Decodes the bands of quality flags that come with satellite scenes."""

import re
from collections.abc import Sequence

import numpy as np

_NAMES = {"SCL": "SCL", "QA_PIXEL": "QA_?PIXEL", "Fmask": "FMASK", "QA60": "QA60"}
# No data, defective, cloud shadow, likely cloud, cloud and cirrus.
_SCL_HIDDEN = (0, 1, 3, 8, 9, 10)
_HIDING_BITS = {
    "QA_PIXEL": 0b11111,  # Landsat: fill, a cloud's rim, cirrus, cloud and shadow
    "Fmask": 0b1111,  # HLS: cirrus, cloud, a cloud's rim and shadow; the fill has all
    "QA60": 0b11 << 10,  # Sentinel-2: cloud and cirrus
}


def quality_kind(name: str | None) -> str | None:
    """The kind of flags that a band or file of this name holds."""
    for kind, pattern in _NAMES.items():
        if re.search(rf"(?<![A-Z]){pattern}(?![A-Z\d])", (name or "").upper()):
            return kind
    return None


def kind_of_mask(names: Sequence[str | None], sample: np.ndarray) -> str | None:
    """The kind of a cloud mask, by its names or else by its values. None has 0 for clear."""
    values = set(np.unique(sample).tolist())
    named = next(filter(None, map(quality_kind, names)), None)
    # The Fmask program's own output is a few classes, and a mask of yes and no may have any name.
    if values <= {0, 1, 255} or (named == "Fmask" and values <= {0, 1, 2, 3, 4, 255}):
        return None
    if named:
        return named
    if values <= {*range(12), 255} and values & {5, 6, 7, 8, 9, 10}:
        return "SCL"
    # Landsat's always sets some of the confidences, which are its high bits.
    flagged = values - {0, 1}
    return "QA_PIXEL" if min(flagged) >= 2**12 and max(flagged) < 2**16 - 1 else None


def hidden(values: np.ndarray, kind: str | None, listed: Sequence[float] | None) -> np.ndarray:
    """Where the ground can't be seen. The `listed` values take the place of the kind's."""
    if listed is not None:
        return np.isin(values, listed)
    if kind is None:
        return values != 0
    if values.dtype.kind == "f":
        return np.isnan(values) | hidden(np.nan_to_num(values).astype(np.int32), kind, None)
    if kind == "SCL":
        return np.isin(values, _SCL_HIDDEN, kind="table") | (values > 11)
    return values.astype(np.uint16) & _HIDING_BITS[kind] != 0
