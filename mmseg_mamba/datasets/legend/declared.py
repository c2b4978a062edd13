"""Which mask value means which class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...io.masks import Mask, Value, colour_value, value_rgb
from ...utils.errors import InputError
from ...utils.labels import IGNORED
from ...utils.text import first_few

OTHER = "other"

_UNCLAIMED = -1
# JPEG blurs edges but leaves areas flat: an area this far from every class is another class.
JPEG_NOISE = 32
_JPEG_EDGE = np.ones((7, 7), np.uint8)


def parse_value(written: object) -> Value:
    """A number or "#RRGGBB" as people write it. Raises ValueError for anything else."""
    text = str(written).strip()
    if len(text) == 7 and text[0] == "#":
        return colour_value(int.from_bytes(bytes.fromhex(text[1:]), "big"))
    number = float(text)
    return int(number) if number.is_integer() else number


def colour_advice(values: Sequence[Value]) -> str | None:
    """Suggest the "#RRGGBB" form, if the values may have been meant as red, green and blue."""
    rgb = [value for value in values if isinstance(value, int) and 0 <= value <= 255]
    if not len(rgb) == len(values) == 3:
        return None
    return f"{rgb} is three values, and as a colour would be '#{bytes(rgb).hex().upper()}'"


@dataclass(frozen=True)
class Legend:
    """Class names in id order with the values of each, as written in `dataset.yaml`."""

    names: Sequence[str]
    values: Sequence[Sequence[Value]]
    ignore: Sequence[Value] = ()

    def as_plain_data(self) -> dict[str, Any]:
        values = [list(of_class) for of_class in self.values]
        return {"names": list(self.names), "values": values, "ignore": list(self.ignore)}

    @cached_property
    def claims(self) -> dict[Value, int]:
        """The label of every value that is written out."""
        return {parse_value(v): label for label, v in self._owned() if v != OTHER}

    def _owned(self) -> list[tuple[int, Value]]:
        owners = [*enumerate(self.values), (IGNORED, self.ignore)]
        return [(label, value) for label, values in owners for value in values]

    @cached_property
    def _other(self) -> int | None:
        return next((label for label, value in self._owned() if value == OTHER), None)

    @cached_property
    def _by_colour(self) -> bool:
        return any(str(value)[0] == "#" for values in self.values for value in values)

    @property
    def ignores_255_unasked(self) -> bool:
        """255 is MMSeg's "ignore", unless the legend gives it another meaning."""
        return 255 not in self.claims and self._other is None and not self._by_colour

    def decode(self, mask: Mask) -> np.ndarray:
        """The mask as `(H, W)` uint8 class ids."""
        return mask.paint(self.labels(mask))

    def labels(self, mask: Mask) -> np.ndarray:
        """The class id of each of `mask.values`."""
        values = self.reading(mask)
        if mask.lossy:
            return self._nearest(mask, values)
        labels = np.array([self.label_of(value, mask.nodata) for value in values])
        if (labels == _UNCLAIMED).any():
            raise _unclaimed(mask.path, [values[i] for i in np.flatnonzero(labels == _UNCLAIMED)])
        return labels.astype(np.uint8)

    def reading(self, mask: Mask) -> list[Value]:
        """The mask's values. Of a palette image, its indices or its colours, as the legend uses."""
        if mask.colours is None:
            return mask.values
        # In a one-bit mask, white is a class even where 255 is ignored.
        known = [v for v, label in self.claims.items() if label != IGNORED or not mask.one_bit]
        by_colour, by_index = (
            sum(value in known for value in values) for values in (mask.colours, mask.values)
        )
        if self._by_colour or by_colour > by_index or (by_colour == by_index and mask.grey_palette):
            return mask.colours
        return mask.values

    def label_of(self, value: Value, nodata: float | None) -> int:
        if value in self.claims:
            return self.claims[value]
        if value != value:  # NaN equals nothing, so no lookup finds it
            return next((label for claim, label in self.claims.items() if claim != claim), IGNORED)
        if value == 255 and self.ignores_255_unasked:
            return IGNORED
        if value == nodata:
            # Rasterising tools often tag the background, 0, as nodata.
            return self._other if nodata == 0 and self._other is not None else IGNORED
        return _UNCLAIMED if self._other is None else self._other

    def _nearest(self, mask: Mask, values: list[Value]) -> np.ndarray:
        if self._other is not None:
            raise InputError(
                f"{mask.path} is compressed with loss, so its values are inexact and 'other' "
                "can't be used. Give each class its value."
            )
        rgb = np.array([value_rgb(value) for value in values])
        away = np.stack([distances(rgb, value) for value in self.claims])
        if (strange := value_of_area(mask, away.min(0) > JPEG_NOISE)) is not None:
            raise _unclaimed(mask.path, [strange])
        return np.array(list(self.claims.values()), np.uint8)[away.argmin(0)]


def distances(rgb: np.ndarray, value: Value) -> np.ndarray:
    """The distance from each row of `rgb` to `value`, in grey levels."""
    return np.linalg.norm(rgb - value_rgb(value), axis=1) / np.sqrt(3)


def value_of_area(mask: Mask, chosen: np.ndarray) -> Value | None:
    """The most common of the `chosen` values, if they fill an area wider than a blurred edge."""
    if mask.counts()[chosen].sum() < _JPEG_EDGE.size:
        return None
    area = cv2.erode(mask.paint(chosen.astype(np.uint8)), _JPEG_EDGE, borderValue=0) > 0
    return mask.values[np.bincount(mask.indices()[area]).argmax()] if area.any() else None


def listed(values: Iterable[Value]) -> str:
    return first_few(sorted(values, key=value_rgb), 12)


class UnclaimedError(InputError):
    """A mask holds `values` that the legend does not explain."""

    values: list[Value]


def _unclaimed(path: Path, values: list[Value]) -> UnclaimedError:
    error = UnclaimedError(
        f"{path} holds {listed(values)}, which no class claims. "
        "Add it to a class or to 'ignore', in dataset.yaml or, for a scene, with --classes."
    )
    error.values = values
    return error
