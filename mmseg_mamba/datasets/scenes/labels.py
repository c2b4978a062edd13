"""Class ids on a scene's grid, from a label raster or from polygons."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...geo.blocks import overlap
from ...geo.class_maps import CLASSES_TAG, names_in
from ...geo.grid import Grid, Window, ranges
from ...geo.missing import at_nodata
from ...geo.rasters import masked_out, nearest_on, open_raster
from ...geo.vectors import VECTOR_SUFFIXES, Polygons, draw_polygons
from ...io.masks import Mask, raster_mask
from ...utils.errors import InputError
from ...utils.labels import IGNORED, MAX_CLASSES
from ...utils.text import first_few
from ..legend.declared import OTHER, Legend, parse_value
from ..legend.implied import infer_legend
from ..spec import parse_legend
from .label_files import pair_label_files

_BLOCK = 2048


@dataclass(frozen=True)
class LabelOptions:
    paths: Sequence[Path]  # files or folders, in which {stem} stands for each scene's
    class_field: str | None = None
    layer: str | None = None
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # values, in class-id order
    ignore: Sequence[str] = ()
    aoi: Path | None = None
    fully_labelled: bool = False

    @classmethod
    def parse(
        cls, labels: str | Path | Sequence[str | Path], field: str | None = None,
        layer: str | None = None, classes: Mapping[str, Any] | Sequence[str] = (),
        ignore: Sequence[object] = (), aoi: str | Path | None = None, fully_labelled: bool = False,
    ) -> "LabelOptions":  # fmt: skip
        """Read the label options of `tile` and `score`."""
        values, area = list(map(str, ignore)), Path(aoi) if aoi else None
        paths = list(map(Path, [labels] if isinstance(labels, str | Path) else labels))
        return cls(paths, field, layer, _parse_classes(classes), values, area, fully_labelled)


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
    """Reads the labels of `scenes` onto their grids. `default_names` serve if no class is named."""

    names: list[str]

    def __init__(
        self, options: LabelOptions, scenes: Sequence[Path], default_names: Sequence[str] = ()
    ) -> None:
        self.options, self.name = options, first_few(options.paths, 2)
        self.files_of = pair_label_files(options.paths, scenes)
        self.files = list(dict.fromkeys(f for files in self.files_of.values() for f in files))
        self.aoi = Polygons(options.aoi) if options.aoi else None
        vectors = [file for file in self.files if file.suffix.lower() in VECTOR_SUFFIXES]
        if 0 < len(vectors) < len(self.files):
            raise InputError(f"The labels {self.name} mix polygons with rasters; give one kind.")
        # Among several files, one may be of a scene that has none of the class.
        several = len(vectors) > 1
        self.polygons = {
            f: Polygons(f, options.class_field, options.layer, several) for f in vectors
        }
        self.grids: dict[Path, Grid] = {}
        self._nearby: dict[tuple[Path, Grid], list[Path]] = {}
        self._open: dict[Path, Any] = {}
        match = self._match_polygons if vectors else self._match_rasters
        if match(default_names) and not (options.aoi or options.fully_labelled):
            raise InputError(
                f"Ground that {self.name} leaves blank would count as a class, which is wrong "
                "where nobody looked. Give the labelled area with --aoi, or say --fully-labelled."
            )

    @contextmanager
    def kept_open(self, scene: Path) -> Iterator[None]:
        """Opening a scene's one label raster takes longer than reading a tile of it."""
        files = self.files_of[scene]
        with ExitStack() as stack:
            stack.callback(self._open.clear)
            if len(files) == 1 and not self.polygons:
                self._open[files[0]] = stack.enter_context(open_raster(files[0]))
            yield

    def read(self, scene: Path, grid: Grid, window: Window) -> np.ndarray:
        """uint8 class ids of that part of a scene's `grid`; 255 where it is not labelled."""
        part, files = grid.part(window), self.files_of[scene]
        if not grid.is_placed and len(files) > 1:
            raise InputError(f"{scene} has no place, so its labels need its stem in their name.")
        if self.polygons:
            layers = [(self.polygons[file], self.polygon_ids[file]) for file in files]
            labels = draw_polygons(layers, part, self.blank)
        else:
            labels = self._read_rasters(scene, grid, part)
        if self.aoi is not None:
            labels[~self.aoi.cover(part)] = IGNORED
        return labels

    def _read_rasters(self, scene: Path, grid: Grid, part: Grid) -> np.ndarray:
        """Where two rasters disagree, neither is believed."""
        labels = np.full((part.height, part.width), IGNORED, np.uint8)
        blank, disputed = np.zeros((2, *labels.shape), bool)
        if (scene, grid) not in self._nearby:
            files = self.files_of[scene]
            near = [file for file in files if len(files) == 1 or overlap(grid, self.grids[file], 0)]
            self._nearby[scene, grid] = near
        near = self._nearby[scene, grid]
        for file in near:
            if len(near) > 1 and not overlap(self.grids[file], part, 2):
                continue
            kept = self._open.get(file)
            with nullcontext(kept) if kept else open_raster(file) as raster:
                if not grid.is_placed and raster.shape != (grid.height, grid.width):
                    raise InputError(f"{file} and its scene have no CRS and differ in size.")
                values, outside = nearest_on(part, raster)
                gaps = self._blank(values, raster) & ~outside
                own, drawn = np.full_like(labels, IGNORED), ~(outside | gaps)
                if drawn.any():
                    mask = raster_mask(file, raster, values.data[drawn][None])
                    own[drawn] = self.legend.decode(mask)[0]
            disputed |= drawn & (labels != IGNORED) & (labels != own)
            labels[drawn], blank = own[drawn], blank | gaps
            disputed |= drawn & (own == IGNORED)
        labels[blank & (labels == IGNORED)] = self.blank
        labels[disputed] = IGNORED
        return labels

    def _blank(self, values: np.ma.MaskedArray, raster: Any) -> np.ndarray:
        """Where a label raster has no data, by a value that no class claims or by its mask."""
        first, found = values.data[..., 0], np.ma.getmaskarray(values)[..., 0].copy()
        if (
            raster.count == 1
            and raster.nodata is not None
            and raster.nodata not in self.legend.claims
        ):
            found |= at_nodata(first[None], [raster.nodata])
        if first.dtype.kind == "f" and all(claim == claim for claim in self.legend.claims):
            found |= np.isnan(first)
        if raster.count in (2, 4) and raster.colorinterp[-1].name == "alpha":
            found |= values.data[..., -1] == 0
        return found

    def _match_polygons(self, default_names: Sequence[str]) -> bool:
        options, path = self.options, self.name
        by_file = {f: [value or "" for value in each.values] for f, each in self.polygons.items()}
        values = [value for of_file in by_file.values() for value in of_file]
        found = sorted(set(values) - set(options.ignore))
        classes = dict(options.classes)
        if options.class_field is None:
            self.names = list(classes) or list(default_names) or ["background", "foreground"]
            if len(self.names) != 2 or any(set(given) - {OTHER} for given in classes.values()):
                raise InputError(
                    f"Without --field, every polygon of {path} is the second of two classes, as "
                    "in --classes land water. "
                    f"Its fields are {self.polygons[self.files[0]].fields}."
                )
            self.blank = int(OTHER in classes.get(self.names[1], ()))
            self.polygon_ids = {file: [1 - self.blank] * len(own) for file, own in by_file.items()}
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
        self.polygon_ids = {
            file: [owners.get(value, self.blank) for value in own] for file, own in by_file.items()
        }
        return OTHER in owners

    def _unclaimed(self, values: Sequence[str]) -> InputError:
        return InputError(
            f"{self.name} has polygons whose {self.options.class_field} is {values[:12]}, "
            f"which no class claims. Name them, as in --classes land=other water={values[0]}"
        )

    def _match_rasters(self, default_names: Sequence[str]) -> bool:
        options = self.options
        if options.class_field is not None or options.layer is not None:
            raise InputError(f"{self.name} is a raster, which has no --field or --layer.")
        if any(options.classes.values()):
            ignore = {"ignore": list(options.ignore)} if options.ignore else {}
            classes = {name: list(values) for name, values in options.classes.items()}
            try:
                self.legend = parse_legend({"classes": classes, **ignore})
            except ValueError as error:
                raise InputError(f"--classes: {error}.") from None
        else:
            self.legend = self._inferred_legend(list(options.classes) or default_names)
        self.names = list(self.legend.names)
        self.blank = next((i for i, own in enumerate(self.legend.values) if OTHER in own), IGNORED)
        blank_labels = set()
        for file in self.files:
            with open_raster(file) as raster:
                self.grids[file] = Grid.of(raster)
                is_all_valid = [flag.name for flag in raster.mask_flag_enums[0]] == ["all_valid"]
                if raster.nodata is not None:
                    blank_labels.add(self.legend.claims.get(raster.nodata, self.blank))
                elif not is_all_valid or "float" in raster.dtypes[0]:
                    blank_labels.add(self.blank)
        return bool(blank_labels - {IGNORED})

    def _inferred_legend(self, names: Sequence[str]) -> Legend:
        try:
            skipped = [parse_value(value) for value in self.options.ignore]
        except ValueError:
            raise InputError(
                f"--ignore {' '.join(self.options.ignore)}: the values of the raster {self.name} "
                "are numbers or colours, such as 255 or '#E2A929'."
            ) from None
        with open_raster(self.files[0]) as raster:
            recorded = names_in(raster.tags().get(CLASSES_TAG, ""))
        if recorded and sorted(names or recorded) == sorted(recorded):  # it is a map from `predict`
            names = names or recorded
            return Legend(names, [[recorded.index(name)] for name in names], skipped)
        advice = "Name them, as in --classes land=0 water=1"
        found = infer_legend(Path(self.name), self._blocks(), advice, skipped)
        names = names or found.names
        if len(names) < len(found.names):
            raise InputError(f"{self.name} has {len(found.names)} classes, more than {names}.")
        unseen = [[value] for value in range(len(found.names), len(names))]
        return Legend(names, [*found.values, *unseen], skipped)

    def _blocks(self) -> Iterator[Mask]:
        for file in self.files:
            with open_raster(file) as raster:
                for window in Grid.of(raster).windows(_BLOCK, _BLOCK):
                    values = raster.read(window=ranges(window)).transpose(1, 2, 0)
                    if np.any(hidden := masked_out(raster, [1], window)):
                        values = values[~hidden][None]
                    if values.size:
                        yield raster_mask(file, raster, values)
