"""Runs one of many prediction jobs, unless its results are up to date."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..geo.rasters import open_raster
from ..results import file_digest, look_at
from ..version import __version__
from .predictor import Predictor
from .products import Job, Order, make_photo_products, make_scene_products


@dataclass(frozen=True)
class ModelChoice:
    """`Predictor`'s arguments, which unlike a predictor can be sent to a worker."""

    model: Path
    device: str | None = None
    bands: tuple[int, ...] | None = None
    scale: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None
    precision: str = "auto"

    @cached_property
    def digest(self) -> str:
        return file_digest(self.model) if self.model.is_file() else ""

    def load(self) -> Predictor:
        return _load(self, self.digest)


@lru_cache(maxsize=1)  # once a process, however many jobs it gets
def _load(choice: ModelChoice, digest: str) -> Predictor:
    return Predictor(
        choice.model, choice.device, choice.bands, choice.scale, choice.offset, choice.precision
    )


class Outcome(NamedTuple):
    job: Job
    notes: dict[str, Any]
    skipped: bool = False
    error: str | None = None


def run_job(
    job: Job, choice: ModelChoice, order: Order, on_tiles: Callable[[int, int], None] | None = None
) -> Outcome:
    """Make the job's outputs, unless they are there from the same input, model and options."""
    try:
        possible = job.outputs(Order(overlay=True, confidence=True, polygons=True))
        found = {kind: look_at(path, job.image) for kind, path in possible.items()}
        # Extras from an earlier run are made again too, or they would contradict the new map.
        extras: dict[str, Any] = {k: True for k in found if k != "map" and found[k].digest}
        order = replace(order, **extras)
        recipe, earlier = _recipe(job, choice, order), [found[kind] for kind in job.outputs(order)]
        if all((each.notes or {}).get("recipe") == recipe for each in earlier):
            return Outcome(job, found["map"].notes or {}, skipped=True)
        for each in earlier:
            each.check()
        notes: dict[str, Any] = {"recipe": recipe}
        if job.is_scene:
            make_scene_products(choice.load(), job, order, notes, on_tiles)
        else:
            make_photo_products(choice.load(), job, order, notes)
        return Outcome(job, notes)
    except InputError as error:
        return Outcome(job, {}, error=str(error))
    except OSError as error:
        return Outcome(job, {}, error=f"{job.image} failed: {error}")


def _recipe(job: Job, choice: ModelChoice, order: Order) -> str:
    files = [job.image]
    for path in filter(None, [job.image, order.scene.cloud_mask_of(job.image)] * job.is_scene):
        with open_raster(path) as raster:
            files += map(Path, raster.files)  # with its world file, mask and notes
    contents = [file_digest(path) for path in dict.fromkeys(path.resolve() for path in files)]
    settings = (
        choice.bands,
        choice.scale,
        choice.offset,
        choice.precision,
        order.min_size,
        order.scene,
    )
    return hashlib.sha256(
        repr((__version__, choice.digest, contents, settings)).encode()
    ).hexdigest()
