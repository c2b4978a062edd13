"""Runs one of many prediction jobs, unless its results are up to date."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property, lru_cache, partial
from glob import escape
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..compat import usable_device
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
from ..utils.threads import in_threads
from ..version import __version__
from .outputs import Job, OutputOptions, segment_photo, write_scene_outputs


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


class _Begun(NamedTuple):
    """A job of which no more is left than writing its files, which any thread may do."""

    result: Prediction
    write: Callable[[], None] = lambda: None

    def finish(self) -> Prediction:
        try:
            self.write()
        except Exception as error:
            return _failure(self.result.source, error)
        return self.result


def run_job(
    job: Job, model: PredictorOptions, options: OutputOptions, on_tiles: OnProgress | None = None
) -> Prediction:
    """Make the job's outputs, unless they are there from the same input, model and options."""
    return _begin(job, model, options, on_tiles).finish()


def _begin(
    job: Job, model: PredictorOptions, options: OutputOptions, on_tiles: OnProgress | None = None
) -> _Begun:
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
            done = _prediction(job, options, found["map"].notes or {})
            return _Begun(done._replace(skipped=True))
        for each in earlier:
            each.check()
        notes: dict[str, Any] = {"recipe": recipe}
        if job.is_scene:
            write_scene_outputs(model.load_for_scenes(), job, options, notes, on_tiles)
            return _Begun(_prediction(job, options, notes))
        write = segment_photo(model.load(), job, options, notes)
        return _Begun(_prediction(job, options, notes), write)
    except Exception as error:  # whatever a decoder raises, the other inputs must go on
        return _Begun(_failure(job.image, error))


def _failure(source: Path | str, error: Exception) -> Prediction:
    if isinstance(error, InputError):
        return Prediction(source, error=str(error))
    if os.environ.get("MMSEG_MAMBA_DEBUG"):
        raise error
    return Prediction(source, error=f"{source} failed: {error or type(error).__name__}")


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
    """The network takes the inputs in order. Spare cores write the earlier photos' files."""
    is_on_cpu = usable_device(model.device).type == "cpu"
    has_spare_cores = not is_on_cpu or torch.get_num_threads() < (os.cpu_count() or 1)
    for is_scene, alike in groupby(enumerate(jobs), lambda numbered: numbered[1].is_scene):
        if has_spare_cores and not is_scene:
            yield from in_threads(_begin(job, model, options).finish for _, job in alike)
        else:
            for done, job in alike:
                yield run_job(job, model, options, partial(_show_tiles, meter, done))


def _show_tiles(meter: ProgressMeter, done: int, tiles: int, total: int) -> None:
    meter.update(done + tiles / total, f"tile {tiles}/{total}")
