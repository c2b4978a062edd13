"""What a mask shows: the classes' areas, the objects, and which of them touch a zone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from ...geo.regions import regions_of
from ...utils.errors import InputError
from ...utils.labels import background_class

Polygon = Sequence[tuple[float, float]]


@dataclass
class ObjectFinder:
    """Finds objects in masks: 8-connected regions of one class, of `min_size` pixels or more.

    By default every class but "background" makes objects. `zones` are in the frame's pixels.
    """

    classes: Sequence[str]
    objects: Sequence[str] = ()
    zones: Mapping[str, Polygon] = field(default_factory=dict)
    min_size: int = 0

    def __post_init__(self) -> None:
        if unknown := [name for name in self.objects if name not in self.classes]:
            raise InputError(
                f"--objects has {unknown}, but the model's classes are {self.classes}."
            )
        background = background_class(self.classes)
        self.objects = self.objects or [
            name for label, name in enumerate(self.classes) if label != background
        ]
        for name, corners in self.zones.items():
            if len(corners) < 3 or not (np.abs(corners) < 1e6).all():
                raise InputError(f"--zone {name} needs three or more X,Y corners.")
            if np.abs(corners).max() <= 1:
                raise InputError(f"--zone {name} must be in pixels, not in shares of the frame.")
        self.shape: tuple[int, ...] | None = None

    def outlines(self) -> list[np.ndarray]:
        return [np.round(points).astype(np.int32) for points in self.zones.values()]

    def _draw_zones(self, shape: tuple[int, ...]) -> None:
        if self.zones and self.shape is not None:
            raise InputError("The frames changed size, so the zones no longer fit them.")
        self.shape, self.zone_pixels = shape, {}
        for name, outline in zip(self.zones, self.outlines(), strict=True):
            inside = np.flatnonzero(cv2.fillPoly(np.zeros(shape, np.uint8), [outline], 1))
            if not inside.size:  # it would always read as clear
                raise InputError(f"The zone {name!r} lies outside the {shape[1]}x{shape[0]} frame.")
            self.zone_pixels[name] = inside

    def describe(self, mask: np.ndarray) -> dict[str, Any]:
        if mask.shape != self.shape:
            self._draw_zones(mask.shape)
        found = regions_of(mask)
        totals = np.bincount(found.values, found.pixels, len(self.classes)).astype(int).tolist()
        touched = {zone: found.holding(pixels) for zone, pixels in self.zone_pixels.items()}
        large = found.pixels >= self.min_size
        objects = [
            {
                "class": name,
                "box": found.boxes[region].tolist(),
                "pixels": int(found.pixels[region]),
                "zones": [zone for zone, regions in touched.items() if regions[region]],
            }
            for label, name in enumerate(self.classes)
            if name in self.objects
            for region in np.flatnonzero(large & (found.values == label))
        ]
        zones = {
            zone: [index for index, each in enumerate(objects) if zone in each["zones"]]
            for zone in self.zones
        }
        areas = dict(zip(self.classes, totals, strict=False))
        return {"areas": areas, "objects": objects, "zones": zones}
