"""Writes one input's result files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..geo.sieve import sieved
from ..inference.predictor import Predictor
from ..inference.scene import SceneOptions
from ..inference.water_index import WaterIndex
from ..io.drawing import overlay, save_png, write_png
from ..utils.console import OnProgress
from ..utils.errors import InputError
from .map_files import PREVIEW_SIDE, writing_map_files

_LARGEST_KEPT_WAITING = 2**25  # pixels; several photos wait in memory at once


@dataclass(frozen=True)
class OutputOptions:
    """Which files to write for each input, and how."""

    overlay: bool = False
    confidence: bool = False
    polygons: bool = False
    simplify: float = 0  # metres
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
            "confidence": options.confidence and f"_confidence.{'tif' if self.is_scene else 'png'}",
            "polygons": options.polygons and self.is_scene and ".gpkg",
            "map": ".tif" if self.is_scene else ".png",
        }
        stem = self.output_stem
        return {kind: stem.with_name(stem.name + end) for kind, end in endings.items() if end}


def segment_photo(
    predictor: Predictor, job: Job, options: OutputOptions, notes: dict[str, Any]
) -> Callable[[], None]:
    """Adds to `notes`, and returns the call that writes what is left to write."""
    scene_only = options.polygons or options.scene != SceneOptions()
    if scene_only:
        raise InputError(
            f"{job.image} is not a georeferenced scene, which --polygons, "
            "--resample, --aoi, --cloud-mask, --tile and --stride need."
        )
    image, outputs = predictor.read(job.image), job.outputs(options)
    notes["warnings"] = predictor.adapter.warnings(image)
    mask, *confidence = predictor.layers(image, "confidence" if options.confidence else None)
    if options.min_size > 1:
        (mask,) = sieved(lambda: [mask], options.min_size)

    def write() -> None:
        if confidence:
            write_png(outputs["confidence"], confidence[0], job.image, None, notes)
        if options.overlay:
            tinted = overlay(image, mask, predictor.palette)
            write_png(outputs["overlay"], tinted, job.image, None, notes)
        write_png(outputs["map"], mask, job.image, predictor.palette, notes)

    if mask.size <= _LARGEST_KEPT_WAITING:
        return write
    write()
    return lambda: None


def write_scene_outputs(
    model: Predictor | WaterIndex,
    job: Job,
    options: OutputOptions,
    notes: dict[str, Any],
    on_tiles: OnProgress | None = None,
) -> None:
    """Adds to `notes`."""
    with (
        model.open_scene(job.image, options.scene) as scene,
        writing_map_files(job.outputs(options), job.image, scene.grid, notes) as files,
    ):
        notes["warnings"], notes["method"] = scene.input_warnings(), scene.method
        files.check_can_simplify(options.simplify)
        files.write(
            scene.blocks("confidence" if options.confidence else None, on_tiles), options.min_size
        )
        files.finish(model.classes, model.palette, options.simplify)
        if options.overlay:
            image = scene.overview(PREVIEW_SIDE)
            tinted = overlay(image, files.thinned(image.pixels.shape[:2]), model.palette)
            save_png(files.made["overlay"], tinted)
