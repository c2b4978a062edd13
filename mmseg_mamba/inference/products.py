"""Makes one input's result files."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from glob import escape
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..datasets.drawing import colour_table, overlay, write_png
from ..errors import InputError
from ..evaluation.maps import CLASSES_TAG
from ..geo import maps
from ..geo.rasters import open_raster
from ..geo.sieve import sieved
from ..geo.vectors import write_polygons
from ..results import writing_result
from .predictor import Predictor
from .scene import Scene, SceneOptions, open_scene

_PREVIEW_SIDE, _SAMPLE_SIDE = 2048, 256


@dataclass(frozen=True)
class Order:
    """What to make of each input."""

    overlay: bool = False
    confidence: bool = False
    polygons: bool = False
    min_size: int = 0  # smaller regions, in pixels, are merged into their neighbours
    scene: SceneOptions = field(default_factory=SceneOptions)


class Job(NamedTuple):
    image: Path
    output_stem: Path  # the outputs' path, short of their endings
    is_scene: bool

    def outputs(self, order: Order) -> dict[str, Path]:
        """By kind. The map comes last, so that it is there only when the others are."""
        endings = {
            "overlay": order.overlay and "_overlay.png",
            "confidence": order.confidence and self.is_scene and "_confidence.tif",
            "polygons": order.polygons and self.is_scene and ".gpkg",
            "map": ".tif" if self.is_scene else ".png",
        }
        stem = self.output_stem
        return {kind: stem.with_name(stem.name + end) for kind, end in endings.items() if end}


def make_photo_products(
    predictor: Predictor, job: Job, order: Order, notes: dict[str, Any]
) -> None:
    scene_only = order.confidence or order.polygons or order.scene != SceneOptions()
    if scene_only:
        raise InputError(
            f"{job.image} is not a georeferenced TIFF, which --confidence, --polygons, --resample, "
            "--cloud-mask, --tile and --stride need."
        )
    picture, outputs = predictor.read(job.image), job.outputs(order)
    mask = predictor.segment(picture)
    if order.min_size > 1:
        (mask,) = sieved(lambda: [mask], order.min_size)
    if order.overlay:
        write_png(
            outputs["overlay"], overlay(picture, mask, predictor.palette), job.image, None, notes
        )
    write_png(outputs["map"], mask, job.image, predictor.palette, notes)


def make_scene_products(
    predictor: Predictor,
    job: Job,
    order: Order,
    notes: dict[str, Any],
    on_tiles: Callable[[int, int], None] | None = None,
) -> None:
    """Adds `areas` and `warnings` to `notes`. All is made in a hidden folder, then moved."""
    outputs, folder = job.outputs(order), job.output_stem.parent
    prefix = f".{job.output_stem.name}."
    with open_scene(predictor, job.image, order.scene) as scene:
        doubts = predictor.intake.doubts(scene.overview(_SAMPLE_SIDE))
        notes["warnings"] = scene.warnings + doubts
        folder.mkdir(parents=True, exist_ok=True)
        # A run that was killed leaves its folder.
        for abandoned in folder.glob(f"{escape(prefix)}????????.scratch"):
            rmtree(abandoned, ignore_errors=True)
        with TemporaryDirectory(".scratch", prefix, folder) as name:
            scratch = Path(name)
            made = {kind: scratch / f"{kind}{path.suffix}" for kind, path in outputs.items()}
            classes, confidence = scratch / "working_map.tif", scratch / "working_confidence.tif"
            _predict(scene, classes, confidence if order.confidence else None, on_tiles)
            if order.min_size > 1:
                classes = _cleaned(classes, order.min_size)
            notes["areas"] = _areas(scene, classes)
            if order.polygons:
                write_polygons(classes, made["polygons"], scene.grid, _traced(predictor.classes))
            if order.overlay:
                _preview(scene, classes).save(made["overlay"], compress_level=1)
            if order.confidence:
                maps.publish(confidence, made["confidence"], scene.raster, None, {})
            tags = {CLASSES_TAG: json.dumps(predictor.classes)}
            maps.publish(classes, made["map"], scene.raster, colour_table(predictor.palette), tags)
            for kind, path in outputs.items():
                with writing_result(
                    path, job.image, notes if kind == "map" else _brief(notes)
                ) as partial:
                    made[kind].replace(partial)


def _brief(notes: dict[str, Any]) -> dict[str, Any]:
    return {"recipe": notes["recipe"]}


def _predict(
    scene: Scene,
    classes: Path,
    confidence: Path | None,
    on_tiles: Callable[[int, int], None] | None,
) -> None:
    with ExitStack() as stack:
        paths = [classes] if confidence is None else [classes, confidence]
        writers = [
            stack.enter_context(maps.writing_map(path, *scene.raster.shape)) for path in paths
        ]
        for top, left, layers in scene.blocks(confidence is not None, on_tiles):
            for writer, layer in zip(writers, layers, strict=True):
                writer.add(top, left, layer)


def _cleaned(path: Path, smallest: int) -> Path:
    cleaned, top = path.with_stem("working_clean"), 0
    with open_raster(path) as raster, maps.writing_map(cleaned, *raster.shape) as writer:
        for strip in sieved(lambda: (ids for _, ids in maps.strips(raster)), smallest):
            writer.add(top, 0, strip)
            top += len(strip)
    return cleaned


def _areas(scene: Scene, classes: Path) -> dict[str, Any]:
    grid, names = scene.grid, dict(enumerate(scene.predictor.classes)) | {maps.NODATA: "nodata"}
    with open_raster(classes) as raster:
        totals = sum(maps.class_totals(ids, grid, window) for window, ids in maps.strips(raster))
    pixels, square_metres = np.asarray(totals).tolist()
    rows = [
        [label, name, int(pixels[label]), None if grid.why_no_area else square_metres[label] / 1e4]
        for label, name in names.items()
    ]
    return {"rows": rows, "why_none": grid.why_no_area}


def _traced(names: list[str]) -> list[str | None]:
    """The background gets no polygons: it is what lies between them."""
    waters_first = names[0].lower() == "water"
    if len(names) == 2 and waters_first:
        return [names[0], None]
    is_background = len(names) == 2 or names[0].lower() == "background"
    return [None if is_background else names[0], *names[1:]]


def _preview(scene: Scene, classes: Path) -> Image.Image:
    picture = scene.overview(_PREVIEW_SIDE)
    with open_raster(classes) as raster:
        mask = raster.read(1, out_shape=picture.pixels.shape[:2])
    return Image.fromarray(overlay(picture, mask, scene.predictor.palette))
