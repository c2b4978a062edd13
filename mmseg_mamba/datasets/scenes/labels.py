"""Class ids on a scene's grid, from a label raster or from polygons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...geo.grid import Grid, Window, ranges
from ...geo.rasters import nearest_on, open_raster
from ...geo.vectors import VECTOR_SUFFIXES, Polygons
from ...io.masks import raster_mask
from ...utils.errors import InputError
from ...utils.labels import IGNORED, MAX_CLASSES
from ..legend.declared import OTHER, Legend, parse_value
from ..legend.implied import infer_legend
from ..spec import parse_legend

_DRIVERS = ("GTiff", "PNG")
_BLOCK = 2048


@dataclass(frozen=True)
class LabelOptions:
    path: Path
    class_field: str | None = None
    layer: str | None = None
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # values, in class-id order
    ignore: Sequence[str] = ()
    aoi: Path | None = None
    fully_labelled: bool = False

    @classmethod
    def parse(
        cls, labels: str | Path, field: str | None = None, layer: str | None = None,
        classes: Mapping[str, Any] | Sequence[str] = (), ignore: Sequence[object] = (),
        aoi: str | Path | None = None, fully_labelled: bool = False,
    ) -> "LabelOptions":  # fmt: skip
        """Read the label options of `tile` and `score`."""
        values, area = list(map(str, ignore)), Path(aoi) if aoi else None
        return cls(
            Path(labels), field, layer, _parse_classes(classes), values, area, fully_labelled
        )


def _parse_classes(classes: Mapping[str, Any] | Sequence[str]) -> dict[str, list[str]]:
    """Each class's values as text, from a mapping or from entries such as "water=2,3"."""
    if isinstance(classes, Mapping):
        return {
            name: list(map(str, np.array(values, object).ravel()))
            for name, values in classes.items()
        }
    parsed: dict[str, list[str]] = {}
    for entry in classes:
        name, _, values = entry.partition("=")
        if not name or name in parsed:
            raise InputError(f"--classes needs a new name in {entry!r}.")
        parsed[name] = [value.strip() for value in values.split(",") if value.strip()]
    return parsed


class SceneLabels:
    """Reads labels onto any scene's grid. `default_names` serve if the options name no classes."""

    names: list[str]

    def __init__(self, options: LabelOptions, default_names: Sequence[str] = ()) -> None:
        if not options.path.is_file():
            raise InputError(f"There is no label file {options.path}.")
        self.options = options
        self.aoi = Polygons(options.aoi) if options.aoi else None
        self.polygons = None
        if options.path.suffix.lower() in VECTOR_SUFFIXES:
            self.polygons = Polygons(options.path, options.class_field, options.layer)
            blank_is_a_class = self._match_polygons(self.polygons, default_names)
        else:
            blank_is_a_class = self._match_raster(default_names)
        if blank_is_a_class and not (options.aoi or options.fully_labelled):
            raise InputError(
                f"Ground that {options.path} leaves blank would count as a class, which is wrong "
                "where nobody looked. Give the labelled area with --aoi, or say --fully-labelled."
            )

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        """uint8 class ids of that part of `grid`; 255 where it is not labelled."""
        part = grid.part(window)
        if self.polygons is not None:
            labels = self.polygons.draw(part, self.polygon_ids, self.blank)
        else:
            with open_raster(self.options.path, _DRIVERS) as raster:
                if not grid.is_placed and raster.shape != (grid.height, grid.width):
                    raise InputError(
                        f"{self.options.path} and its scene have no CRS and differ in size."
                    )
                values, outside = nearest_on(part, raster)
                labels = np.full(outside.shape, IGNORED, np.uint8)
                if not outside.all():
                    mask = raster_mask(self.options.path, raster, values[~outside][None])
                    labels[~outside] = self.legend.decode(mask)[0]
        if self.aoi is not None:
            labels[self.aoi.draw(part, [1] * len(self.aoi.shapes), 0) == 0] = IGNORED
        return labels

    def _match_polygons(self, polygons: Polygons, default_names: Sequence[str]) -> bool:
        options, path = self.options, self.options.path
        values = [value or "" for value in polygons.values]
        found = sorted(set(values) - set(options.ignore))
        classes = dict(options.classes)
        if options.class_field is None:
            self.names = list(classes) or list(default_names) or ["background", "foreground"]
            if len(self.names) != 2 or any(set(given) - {OTHER} for given in classes.values()):
                raise InputError(
                    f"Without --field, every polygon of {path} is the second of two classes, as "
                    f"in --classes land water. Its fields are {polygons.fields}."
                )
            self.blank = int(OTHER in classes.get(self.names[1], ()))
            self.polygon_ids = [1 - self.blank] * len(values)
            return True

        if "" in found:
            raise InputError(f"{path} has polygons with no {options.class_field}; fill it in.")
        if not classes:
            names = default_names or ["background", *found]
            classes = {name: [name] for name in names} | {names[0]: [names[0], OTHER]}
            if unknown := [value for value in found if value not in classes]:
                raise self._unclaimed(unknown)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(f"There must be 2 to {MAX_CLASSES} classes, not {len(classes)}.")
        self.names = list(classes)
        owners = {value: IGNORED for value in options.ignore}
        for label, (name, given) in enumerate(classes.items()):
            for value in given or [name]:
                if owners.setdefault(value, label) != label:
                    raise InputError(f"The value {value!r} is claimed twice.")
        self.blank = owners.get(OTHER, IGNORED)
        if OTHER not in owners and (unknown := [value for value in found if value not in owners]):
            raise self._unclaimed(unknown)
        if not any(value in owners for value in found):
            raise self._unclaimed(found)
        self.polygon_ids = [owners.get(value, self.blank) for value in values]
        return OTHER in owners

    def _unclaimed(self, values: Sequence[str]) -> InputError:
        return InputError(
            f"{self.options.path} has polygons whose {self.options.class_field} is {values[:12]}, "
            f"which no class claims. Name them, as in --classes land=other water={values[0]}"
        )

    def _match_raster(self, default_names: Sequence[str]) -> bool:
        options, path = self.options, self.options.path
        if options.class_field is not None or options.layer is not None:
            raise InputError(f"{path} is a raster, which has no --field or --layer.")
        with open_raster(path, _DRIVERS) as raster:
            nodata = raster.nodata
            if any(options.classes.values()):
                ignore = {"ignore": list(options.ignore)} if options.ignore else {}
                classes = {name: list(values) for name, values in options.classes.items()}
                try:
                    self.legend = parse_legend({"classes": classes, **ignore})
                except ValueError as error:
                    raise InputError(f"--classes: {error}.") from None
            else:
                spans = (ranges(w) for w in Grid.of(raster).windows(_BLOCK, _BLOCK))
                masks = (
                    raster_mask(path, raster, raster.read(window=w).transpose(1, 2, 0))
                    for w in spans
                )
                try:
                    skipped = [parse_value(value) for value in options.ignore]
                except ValueError:
                    raise InputError(
                        f"--ignore {' '.join(options.ignore)}: the values of the raster {path} "
                        "are numbers or colours, such as 255 or '#E2A929'."
                    ) from None
                found = infer_legend(
                    path, masks, "Name them, as in --classes land=0 water=1", skipped
                )
                names = list(options.classes) or default_names or found.names
                if len(names) < len(found.names):
                    raise InputError(f"{path} has {len(found.names)} classes, more than {names}.")
                unseen = [[value] for value in range(len(found.names), len(names))]
                self.legend = Legend(names, [*found.values, *unseen], skipped)
        self.names = list(self.legend.names)
        return nodata is not None and self.legend.label_of(nodata, nodata) != IGNORED
