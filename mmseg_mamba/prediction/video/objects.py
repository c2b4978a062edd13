"""What a mask shows: the classes' areas, the objects, and which of them touch a zone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from ...geo.regions import regions_of
from ...utils.errors import InputError

Polygon = Sequence[tuple[float, float]]

_SURROUNDINGS = re.compile(
    "background|unlabell?ed|void|sky|clouds?|water|sea|ocean|river|lake|waves?|wake|reflections?"
    "|road|street|lane|lanemarkings?|sidewalk|pavement|floor|ground|terrain|grass|vegetation|trees?"
    "|(rail(way|road)?|tram|ego|train)?(tracks?|trackbed|rails?)(raised|embedded|area)?|railway"
    "|ballast|sleepers?|buildings?|construction"
)
_SAYS_NOTHING = re.compile(r"foreground|(class_?)?\d+")


def _is_surroundings(name: str) -> bool:
    """By all of its words, so that a class that is not known is an object."""
    words = re.findall(r"[^\W_]+", name.casefold())
    rest = [word for word in words if word not in ("surface", "area", "body", "open", "calm")]
    is_each = bool(rest) and all(map(_SURROUNDINGS.fullmatch, rest))
    return is_each or bool(_SURROUNDINGS.fullmatch("".join(words)))


@dataclass
class ObjectFinder:
    """Finds objects in masks: 8-connected regions of one class, of `min_size` pixels or more.

    By default the surroundings, such as water, make none. `zones` are in the frame's pixels.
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
        if not self.objects:
            self.objects = [name for name in self.classes if not _is_surroundings(name)]
            are_told = 0 < len(self.objects) < len(self.classes)
            if self.zones and (not are_told or any(map(_SAYS_NOTHING.fullmatch, self.objects))):
                raise InputError(
                    f"Say with --objects which of {list(self.classes)} make a zone occupied."
                )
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
