"""From a map's blocks to its GeoTIFF, its areas and its polygons."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from glob import escape
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..geo import maps
from ..geo.class_maps import CLASSES_TAG
from ..geo.grid import Grid
from ..geo.rasters import open_raster
from ..geo.sieve import sieved
from ..geo.tracing import write_polygons
from ..inference.streaming import Block
from ..io.drawing import Palette, colour_table
from ..io.provenance import result_lock, writing_result
from ..utils.errors import InputError
from ..utils.labels import IGNORED, rest_class

PREVIEW_SIDE = 2048


def traced_classes(names: Sequence[str]) -> list[str | None]:
    """The class names, with None for a class that gets no polygons."""
    return [None if label == rest_class(names) else name for label, name in enumerate(names)]


class MapFiles:
    """Makes, in a scratch folder, a file for each kind of output. Adds the `areas` to `notes`."""

    def __init__(
        self, scratch: Path, outputs: Mapping[str, Path], grid: Grid, notes: dict[str, Any]
    ) -> None:
        self.grid, self.notes, self.name = grid, notes, outputs["map"]
        self.made = {kind: scratch / f"{kind}{path.suffix}" for kind, path in outputs.items()}
        self.classes, self.confidence = (
            scratch / "working_map.tif",
            scratch / "working_confidence.tif",
        )

    def check_can_simplify(self, metres: float) -> None:
        if metres and self.grid.why_no_area:
            raise InputError(f"Can't --simplify {self.name} in metres: {self.grid.why_no_area}.")

    def write(self, blocks: Iterable[Block], min_size: int = 0) -> None:
        shape = self.grid.height, self.grid.width
        paths = [self.classes, self.confidence] if "confidence" in self.made else [self.classes]
        with ExitStack() as stack:
            writers = [stack.enter_context(maps.writing_map(path, *shape)) for path in paths]
            for top, left, layers in blocks:
                for writer, layer in zip(writers, layers, strict=True):
                    writer.add(top, left, layer)
        if min_size > 1:
            cleaned, top = self.classes.with_stem("working_clean"), 0
            with open_raster(self.classes) as raster, maps.writing_map(cleaned, *shape) as writer:
                for strip in sieved(lambda: (ids for _, ids in maps.strips(raster)), min_size):
                    writer.add(top, 0, strip)
                    top += len(strip)
            self.classes = cleaned

    def thinned(self, shape: Sequence[int]) -> np.ndarray:
        with open_raster(self.classes) as raster:
            return raster.read(1, out_shape=shape)

    def finish(
        self,
        names: Sequence[str],
        palette: Palette,
        simplify: float = 0,
        traced: Sequence[str | None] | None = None,
    ) -> None:
        self.notes["areas"] = self._areas(names)
        if "polygons" in self.made:
            traced = traced or traced_classes(names)
            write_polygons(self.classes, self.made["polygons"], self.grid, traced, simplify)
        if "confidence" in self.made:
            maps.publish(self.confidence, self.made["confidence"], self.grid, None, {})
        tags = {CLASSES_TAG: json.dumps(list(names))}
        maps.publish(self.classes, self.made["map"], self.grid, colour_table(palette), tags)

    def _areas(self, class_names: Sequence[str]) -> dict[str, Any]:
        grid, names = self.grid, dict(enumerate(class_names)) | {IGNORED: "nodata"}
        with open_raster(self.classes) as raster:
            totals = sum(maps.class_totals(ids, grid, part) for part, ids in maps.strips(raster))
        pixels, square_metres = np.asarray(totals).tolist()
        rows = [
            [
                label,
                name,
                int(pixels[label]),
                None if grid.why_no_area else square_metres[label] / 1e4,
            ]
            for label, name in names.items()
        ]
        return {"rows": rows, "why_none": grid.why_no_area}


@contextmanager
def writing_map_files(
    outputs: Mapping[str, Path], source: Path | None, grid: Grid, notes: dict[str, Any]
) -> Iterator[MapFiles]:
    """The files become `outputs`, in that order, once all are made. The map gets the `notes`."""
    folder, prefix = outputs["map"].parent, f".{outputs['map'].stem}."
    with result_lock(outputs["map"]):
        # Under the lock, any such folder is one that a killed run has left.
        for abandoned in folder.glob(f"{escape(prefix)}????????.scratch"):
            rmtree(abandoned, ignore_errors=True)
        with TemporaryDirectory(".scratch", prefix, folder) as scratch:
            files = MapFiles(Path(scratch), outputs, grid, notes)
            yield files
            for kind, path in outputs.items():
                own = notes if kind == "map" else {"recipe": notes.get("recipe")}
                with writing_result(path, source, own) as partial:
                    files.made[kind].replace(partial)
