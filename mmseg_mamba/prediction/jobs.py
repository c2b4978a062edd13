"""Runs one of many prediction jobs, unless its results are up to date."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property, lru_cache
from glob import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..geo.bands import Band
from ..geo.grid import Grid
from ..geo.missing import parse_nodata
from ..geo.rasters import open_raster
from ..geo.stacks import scene_files
from ..inference.predictor import Predictor
from ..inference.water_index import WATER_INDEX, WaterIndex
from ..io.image_files import is_raster
from ..io.masks import read_mask
from ..io.provenance import file_digest, inspect_result
from ..utils.console import OnProgress, ProgressMeter
from ..utils.errors import InputError
from ..utils.files import real_path
from ..version import __version__
from .outputs import Job, OutputOptions, write_photo_outputs, write_scene_outputs


@dataclass(frozen=True)
class PredictorOptions:
    """`Predictor`'s arguments, which unlike a predictor can be sent to a worker."""

    model: Path  # or `WATER_INDEX`
    device: str | None = None
    bands: tuple[Band, ...] | None = None
    scale: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None
    precision: str = "auto"
    optimize: bool = True
    nodata: str | None = None

    @cached_property
    def digest(self) -> str:
        return file_digest(self.model) if self.model.is_file() else ""

    @property
    def is_water_index(self) -> bool:
        return str(self.model) == WATER_INDEX

    def load_for_scenes(self) -> Predictor | WaterIndex:
        if self.is_water_index:
            return WaterIndex(self.bands, self.scale, self.offset, parse_nodata(self.nodata))
        return self.load()

    def load(self) -> Predictor:
        return _load(self, self.digest)


@lru_cache(maxsize=1)  # once a process, however many jobs it gets
def _load(model: PredictorOptions, digest: str) -> Predictor:
    return Predictor(*astuple(model))


class Prediction(NamedTuple):
    """What became of one input."""

    source: Path | str
    files: Mapping[str, Path] = {}  # by kind: "map", "overlay", "confidence", "polygons" or "log"
    areas: Mapping[str, Any] | None = None  # of a scene: `rows` of id, name, pixels and hectares
    warnings: Sequence[str] = ()
    skipped: bool = False  # its files were up to date
    error: str | None = None
    video: Mapping[str, float] | None = None  # its `frames`, those `dropped`, and the `seconds`
    method: str | None = None  # the water index, and the threshold that the scene gave

    @property
    def grid(self) -> Grid:
        """The `height`, `width`, `crs` and `transform` of a scene's map."""
        with open_raster(self.files["map"]) as raster:
            return Grid.of(raster)

    @property
    def hectares(self) -> dict[str, float | None]:
        return {name: area for _, name, _, area in (self.areas or {}).get("rows", ())}

    def read(self) -> np.ndarray:
        """The whole map or mask, as `(H, W)` class ids."""
        mask = read_mask(self.files["map"])
        return mask.paint(np.array(mask.values, np.uint8))


def run_job(
    job: Job, model: PredictorOptions, options: OutputOptions, on_tiles: OnProgress | None = None
) -> Prediction:
    """Make the job's outputs, unless they are there from the same input, model and options."""
    try:
        possible = job.outputs(OutputOptions(overlay=True, confidence=True, polygons=True))
        found = {kind: inspect_result(path, job.image) for kind, path in possible.items()}
        # Extras from an earlier run are made again too, or they would contradict the new map.
        extras: dict[str, Any] = {k: True for k in found if k != "map" and found[k].digest}
        options = replace(options, **extras)
        recipe, earlier = (
            _recipe(job, model, options),
            [found[kind] for kind in job.outputs(options)],
        )
        if all((each.notes or {}).get("recipe") == recipe for each in earlier):
            return _prediction(job, options, found["map"].notes or {})._replace(skipped=True)
        for each in earlier:
            each.check()
        notes: dict[str, Any] = {"recipe": recipe}
        if job.is_scene:
            write_scene_outputs(model.load_for_scenes(), job, options, notes, on_tiles)
        else:
            write_photo_outputs(model.load(), job, options, notes)
        return _prediction(job, options, notes)
    except InputError as error:
        return Prediction(job.image, error=str(error))
    except Exception as error:  # whatever a decoder raises, the other inputs must go on
        if os.environ.get("MMSEG_MAMBA_DEBUG"):
            raise
        return Prediction(job.image, error=f"{job.image} failed: {error or type(error).__name__}")


def _prediction(job: Job, options: OutputOptions, notes: Mapping[str, Any]) -> Prediction:
    return Prediction(
        job.image,
        job.outputs(options),
        notes.get("areas"),
        notes.get("warnings", ()),
        method=notes.get("method"),
    )


def _recipe(job: Job, model: PredictorOptions, options: OutputOptions) -> str:
    files = scene_files(job.image) if is_raster(job.image) else [job.image]
    if job.is_scene and (clouds := options.scene.clouds.file_of(job.image)):
        files += scene_files(clouds)
    if aoi := options.scene.aoi:
        files += [aoi, *sorted(aoi.parent.glob(f"{escape(aoi.stem)}.prj"))]
    contents = [file_digest(path) for path in dict.fromkeys(real_path(path) for path in files)]
    settings = (
        model.bands,
        model.scale,
        model.offset,
        model.precision,
        model.optimize,
        model.nodata,
        options.min_size,
        options.simplify,
        options.scene,
    )
    return hashlib.sha256(
        repr((__version__, model.digest, contents, settings)).encode()
    ).hexdigest()


def run_jobs(
    jobs: Sequence[Job], model: PredictorOptions, options: OutputOptions, meter: ProgressMeter
) -> Iterator[Prediction]:
    for done, job in enumerate(jobs):

        def on_tiles(tiles: int, total: int, done: int = done) -> None:
            meter.update(done + tiles / total, f"tile {tiles}/{total}")

        yield run_job(job, model, options, on_tiles)
