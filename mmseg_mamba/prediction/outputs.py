"""Writes one input's result files."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from glob import escape
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..evaluation.maps import CLASSES_TAG
from ..geo import maps
from ..geo.grid import Grid
from ..geo.rasters import open_raster
from ..geo.sieve import sieved
from ..geo.vectors import write_polygons
from ..inference.predictor import Predictor
from ..inference.scene import Scene, SceneOptions, open_scene
from ..inference.streaming import Block, mask_blocks
from ..io.drawing import Palette, colour_table, overlay, write_png
from ..io.provenance import result_lock, writing_result
from ..utils.console import OnProgress
from ..utils.errors import InputError
from ..utils.labels import IGNORED, background_class

_PREVIEW_SIDE = 2048
_THE_REST = re.compile(r"(?i)(land|dry|ground|other|rest|none|bg)$|(non|not?)[-_ ]|nonwater$")


@dataclass(frozen=True)
class OutputOptions:
    """Which files to write for each input, and how."""

    overlay: bool = False
    confidence: bool = False
    polygons: bool = False
    min_size: int = 0  # smaller regions, in pixels, are merged into their neighbours
    scene: SceneOptions = field(default_factory=SceneOptions)


class Job(NamedTuple):
    image: Path
    output_stem: Path  # the outputs' path, short of their endings
    is_scene: bool

    def outputs(self, options: OutputOptions) -> dict[str, Path]:
        """The output paths by kind. The map is last, so that it exists only once the others do."""
        endings = {
            "overlay": options.overlay and "_overlay.png",
            "confidence": options.confidence and self.is_scene and "_confidence.tif",
            "polygons": options.polygons and self.is_scene and ".gpkg",
            "map": ".tif" if self.is_scene else ".png",
        }
        stem = self.output_stem
        return {kind: stem.with_name(stem.name + end) for kind, end in endings.items() if end}


def write_photo_outputs(
    predictor: Predictor, job: Job, options: OutputOptions, notes: dict[str, Any]
) -> None:
    scene_only = options.confidence or options.polygons or options.scene != SceneOptions()
    if scene_only:
        raise InputError(
            f"{job.image} is not a georeferenced scene, which --confidence, --polygons, "
            "--resample, --cloud-mask, --tile and --stride need."
        )
    image, outputs = predictor.read(job.image), job.outputs(options)
    mask, notes["warnings"] = predictor.segment(image), predictor.adapter.warnings(image)
    if options.min_size > 1:
        (mask,) = sieved(lambda: [mask], options.min_size)
    if options.overlay:
        write_png(
            outputs["overlay"], overlay(image, mask, predictor.palette), job.image, None, notes
        )
    write_png(outputs["map"], mask, job.image, predictor.palette, notes)


def write_scene_outputs(
    predictor: Predictor,
    job: Job,
    options: OutputOptions,
    notes: dict[str, Any],
    on_tiles: OnProgress | None = None,
) -> None:
    """Write a scene's files in a hidden folder, then move them. Adds to `notes`."""
    outputs, folder = job.outputs(options), job.output_stem.parent
    prefix = f".{job.output_stem.name}."
    with (
        open_scene(job.image, predictor.adapter, options.scene) as scene,
        result_lock(outputs["map"]),
    ):
        notes["warnings"] = scene.input_warnings()
        # Under the lock, any such folder is one that a killed run has left.
        for abandoned in folder.glob(f"{escape(prefix)}????????.scratch"):
            rmtree(abandoned, ignore_errors=True)
        with TemporaryDirectory(".scratch", prefix, folder) as name:
            scratch = Path(name)
            made = {kind: scratch / f"{kind}{path.suffix}" for kind, path in outputs.items()}
            classes, confidence = scratch / "working_map.tif", scratch / "working_confidence.tif"
            paths = [classes, confidence] if options.confidence else [classes]
            blocks = mask_blocks(
                predictor.backend, scene.plan, scene.read, options.confidence, on_tiles
            )
            _write_maps(blocks, paths, scene.shape)
            if options.min_size > 1:
                classes = _cleaned(classes, options.min_size)
            notes["areas"] = _areas(classes, scene.grid, predictor.classes)
            if options.polygons:
                write_polygons(
                    classes, made["polygons"], scene.grid, _polygon_classes(predictor.classes)
                )
            if options.overlay:
                _preview(scene, classes, predictor.palette).save(made["overlay"], compress_level=1)
            if options.confidence:
                maps.publish(confidence, made["confidence"], scene.grid, None, {})
            tags = {CLASSES_TAG: json.dumps(predictor.classes)}
            maps.publish(classes, made["map"], scene.grid, colour_table(predictor.palette), tags)
            for kind, path in outputs.items():
                with writing_result(
                    path, job.image, notes if kind == "map" else _brief(notes)
                ) as partial:
                    made[kind].replace(partial)


def _brief(notes: dict[str, Any]) -> dict[str, Any]:
    return {"recipe": notes["recipe"]}


def _write_maps(blocks: Iterable[Block], paths: Sequence[Path], shape: tuple[int, int]) -> None:
    with ExitStack() as stack:
        writers = [stack.enter_context(maps.writing_map(path, *shape)) for path in paths]
        for top, left, layers in blocks:
            for writer, layer in zip(writers, layers, strict=True):
                writer.add(top, left, layer)


def _cleaned(path: Path, smallest: int) -> Path:
    cleaned, top = path.with_stem("working_clean"), 0
    with open_raster(path) as raster, maps.writing_map(cleaned, *raster.shape) as writer:
        for strip in sieved(lambda: (ids for _, ids in maps.strips(raster)), smallest):
            writer.add(top, 0, strip)
            top += len(strip)
    return cleaned


def _areas(classes: Path, grid: Grid, class_names: Sequence[str]) -> dict[str, Any]:
    names = dict(enumerate(class_names)) | {IGNORED: "nodata"}
    with open_raster(classes) as raster:
        totals = sum(maps.class_totals(ids, grid, window) for window, ids in maps.strips(raster))
    pixels, square_metres = np.asarray(totals).tolist()
    rows = [
        [label, name, int(pixels[label]), None if grid.why_no_area else square_metres[label] / 1e4]
        for label, name in names.items()
    ]
    return {"rows": rows, "why_none": grid.why_no_area}


def _polygon_classes(names: list[str]) -> list[str | None]:
    """The class names, with None for the class that is only what lies between the polygons."""
    untraced = background_class(names)
    if untraced is None and len(names) == 2:
        untraced = next((i for i, name in enumerate(names) if _THE_REST.match(name)), None)
    return [None if label == untraced else name for label, name in enumerate(names)]


def _preview(scene: Scene, classes: Path, palette: Palette) -> Image.Image:
    image = scene.overview(_PREVIEW_SIDE)
    with open_raster(classes) as raster:
        mask = raster.read(1, out_shape=image.pixels.shape[:2])
    return Image.fromarray(overlay(image, mask, palette))
