"""Predicting many files into a folder: what goes where, and what is done already."""

import csv
import glob
import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..datasets.image_files import IMAGE_SUFFIXES, MAX_PIXELS, is_tiff, list_images
from ..errors import InputError
from ..geo.rasters import open_raster
from ..results import check_replaceable, file_digest, look_at, recorded_notes, writing_result
from ..text import spreadsheet_text
from ..version import __version__
from .predictor import Predictor
from .products import Job, Order, make_photo_products, make_scene_products
from .scene import is_georeferenced

AREAS_FILE = "areas.csv"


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


def expand(given: Path) -> tuple[list[Path], Path]:
    """The images of a file, folder or glob, and the folder below which their paths are mirrored."""
    if given.is_file():
        return [given], given.parent
    if given.is_dir():
        return list_images(given), given
    fixed = next((i for i, part in enumerate(given.parts) if glob.has_magic(part)), None)
    if fixed is None:
        raise InputError(f"There is no file or folder {given}.")
    base = Path(*given.parts[:fixed])
    matches = sorted(base.glob(Path(*given.parts[fixed:]).as_posix()))
    shown = [path for path in matches if not any(p[0] == "." for p in path.relative_to(base).parts)]
    return [path for path in shown if path.suffix.lower() in IMAGE_SUFFIXES], base


def plan_jobs(inputs: Sequence[Path], out: Path, order: Order) -> list[Job]:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out takes a folder.")
    jobs: dict[Path, Job] = {}
    for given in inputs:
        images, base = expand(given)
        if not given.is_file() and base.resolve() in out.resolve().parents:
            images = [image for image in images if out.resolve() not in image.resolve().parents]
        if not images:
            raise InputError(f"{given} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
        masks = filter(None, map(order.scene.cloud_mask_of, images))
        clouds = {(mask.name, mask.resolve()) for mask in masks}
        for image in images:
            if (image.name, image.resolve()) not in clouds:
                stem = out / image.relative_to(base).with_suffix("")
                jobs.setdefault(image.resolve(), Job(image, stem, _is_scene(image)))

    writers: dict[str, Path] = {}
    for job in jobs.values():
        for path in job.outputs(order).values():
            # Without case, since Windows and macOS would take A.png and a.png for one file.
            if (other := writers.setdefault(str(path).casefold(), job.image)) != job.image:
                raise InputError(
                    f"{other} and {job.image} would both be written as {path}. "
                    "Give the folder that holds both, or predict them into separate folders."
                )
        if job.output_stem.with_name(job.image.name).resolve() in jobs:
            raise InputError(f"{out} holds the input {job.image}; choose another folder for --out.")
    if any(job.is_scene for job in jobs.values()):
        check_replaceable(out / AREAS_FILE, None)
    return list(jobs.values())


def _is_scene(path: Path) -> bool:
    """A georeferenced TIFF, or one too large to read at once."""
    try:
        if is_tiff(path):
            with open_raster(path) as raster:
                return is_georeferenced(raster) or raster.width * raster.height > MAX_PIXELS
    except InputError:
        pass  # its job will report it
    return False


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


def write_areas(out: Path) -> Path:
    """List the areas of every map in `out`, from this run and earlier ones."""
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["scene", "class_id", "class", "pixels", "hectares", "note"])
    for path, notes in recorded_notes(out):
        areas = notes.get("areas") or {"rows": []}
        for label, name, pixels, hectares in areas["rows"]:
            scene, note = path.relative_to(out).as_posix(), areas["why_none"] or ""
            measured = "" if hectares is None else f"{hectares:.6f}"
            scene, name = spreadsheet_text(scene), spreadsheet_text(name)
            writer.writerow([scene, label, name, pixels, measured, note])
    text = table.getvalue()
    with writing_result(out / AREAS_FILE, None) as partial:
        # Excel takes UTF-8 for a local code page unless it is marked.
        partial.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))
    return out / AREAS_FILE
