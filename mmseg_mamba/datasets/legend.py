"""Which mask value means which class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..errors import InputError
from .masks import Mask, Value, colour_value, value_rgb

IGNORED = 255
MAX_CLASSES = 255
OTHER = "other"

_UNCLAIMED = -1
# JPEG blurs edges but leaves areas flat: an area this far from every class is another class.
_JPEG_NOISE = 32
_JPEG_EDGE = np.ones((7, 7), np.uint8)


def parse_value(written: object) -> Value:
    """A number or "#RRGGBB" as people write it. Raises ValueError for anything else."""
    text = str(written).strip()
    if len(text) == 7 and text[0] == "#":
        return colour_value(int.from_bytes(bytes.fromhex(text[1:]), "big"))
    number = float(text)
    return int(number) if number.is_integer() else number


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
        owners = [*enumerate(self.values), (IGNORED, self.ignore)]
        return {parse_value(v): label for label, values in owners for v in values if v != OTHER}

    @cached_property
    def _other(self) -> int | None:
        return next((label for label, values in enumerate(self.values) if OTHER in values), None)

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
        """A palette image has indices and colours: take whichever the legend speaks of."""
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
        is_nan = value != value
        if is_nan or (value == 255 and self.ignores_255_unasked):
            return IGNORED
        if value == nodata:
            # Rasterising tools often tag the background, 0, as nodata.
            return self._other if nodata == 0 and self._other is not None else IGNORED
        return _UNCLAIMED if self._other is None else self._other

    def _nearest(self, mask: Mask, values: list[Value]) -> np.ndarray:
        if self._other is not None:
            raise InputError(
                f"{mask.path} is compressed with loss, so its values are inexact and a class "
                "can't be 'other'. Give each class its value."
            )
        nearest, strange = _match_lossy(mask, values, list(self.claims))
        if strange:
            raise _unclaimed(mask.path, strange)
        return np.array(list(self.claims.values()), np.uint8)[nearest]


def _match_lossy(
    mask: Mask, values: list[Value], known: list[Value]
) -> tuple[np.ndarray, list[Value]]:
    """The nearest of `known` for each of `values`; and the usual value of areas near to none."""
    found, targets = (np.array([value_rgb(value) for value in each]) for each in (values, known))
    distances = np.linalg.norm(found[:, None] - targets, axis=2) / np.sqrt(3)
    far = distances.min(1) > _JPEG_NOISE
    far_counts = mask.counts() * far
    if far_counts.sum() >= _JPEG_EDGE.size:
        areas = cv2.erode(mask.paint(far.astype(np.uint8)), _JPEG_EDGE, borderValue=0)
        if areas.any():
            return distances.argmin(1), [values[far_counts.argmax()]]
    return distances.argmin(1), []


def _listed(values: Iterable[Value]) -> str:
    texts = [str(value) for value in sorted(values, key=value_rgb)]
    return ", ".join(texts[:12]) + (f" and {len(texts) - 12} more" if len(texts) > 12 else "")


def _unclaimed(path: Path, values: list[Value]) -> InputError:
    return InputError(
        f"{path} holds {_listed(values)}, which no class claims. "
        "Add it to a class or to 'ignore', in dataset.yaml or, for a scene, with --classes."
    )


def infer_legend(
    root: Path, masks: Iterable[Mask], advice: str | None = None, ignore: Sequence[Value] = ()
) -> Legend:
    """The legend of masks that can be read one way only: 0 and 255, or ids from 0 with no gap."""

    def ambiguous(reason: str) -> InputError:
        example = "classes:\n  land: 0\n  water: '#0000FF'\nignore: [255]"
        remedy = advice or f"Name them in {root / 'dataset.yaml'}, like this:\n{example}"
        return InputError(f"The classes of the masks in {root} are unclear: {reason}. {remedy}")

    first_seen: dict[Value, Path] = {}
    shown_as: dict[Value, Value] = {}
    zero_is_nodata = False
    for mask in masks:
        values = mask.values
        if mask.colours is not None and not any(isinstance(c, str) for c in mask.colours):
            values = mask.colours
        elif mask.colours is not None:
            for index, colour in zip(values, mask.colours, strict=True):
                if shown_as.setdefault(index, colour) != colour:
                    raise ambiguous(f"{mask.path} has a palette unlike the others")
        if mask.lossy:
            nearest, strange = _match_lossy(mask, values, [0, 255])
            values = [*(255 * nearest).tolist(), *strange]
        zero_is_nodata |= mask.nodata == 0
        for value in values:
            if (
                value == value
                and value not in ignore
                and (value != mask.nodata or value in (0, 255))
            ):
                first_seen.setdefault(value, mask.path)

    if first_seen.keys() == {0, 255}:
        return Legend(("background", "foreground"), ((0,), (255,)))
    ids = first_seen.keys() - {255}
    if len(ids) < 2 or ids != set(range(len(ids))):
        odd = next((value for value in ids if value not in range(len(ids))), None)
        where = "" if odd is None else f" ({odd} is in {first_seen[odd]})"
        raise ambiguous(f"they hold {_listed(first_seen) or 'nothing'}{where}")
    if zero_is_nodata and len(ids) > 2:
        raise ambiguous("0 is tagged as nodata, yet may be a class")
    names = (
        ["background", "foreground"] if len(ids) == 2 else [f"class_{i}" for i in range(len(ids))]
    )
    return Legend(names, [(label,) for label in range(len(ids))])
