"""Predicting many files into a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..datasets.drawing import colour_table, overlay, write_png
from ..datasets.image_files import IMAGE_SUFFIXES, list_images
from ..errors import InputError
from ..results import check_replaceable, writing_result
from .predictor import Predictor

_OVERLAY_ENDING = "_overlay"


class Job(NamedTuple):
    image: Path
    output_stem: Path  # the outputs' path, short of their endings

    def output(self, ending: str) -> Path:
        return self.output_stem.with_name(self.output_stem.name + ending)


def plan_jobs(inputs: Sequence[Path], out: Path, with_overlays: bool) -> list[Job]:
    """A job for each file, and for each image in a folder, whose subfolders are mirrored."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out takes a folder.")
    jobs: dict[Path, Job] = {}
    for given in inputs:
        if not given.exists():
            raise InputError(f"There is no file or folder {given}.")
        images, base = ([given], given.parent) if given.is_file() else (list_images(given), given)
        if given.resolve() in out.resolve().parents:  # an earlier run's results are not inputs
            images = [image for image in images if out.resolve() not in image.resolve().parents]
        if not images:
            raise InputError(f"{given} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
        for image in images:
            jobs.setdefault(
                image.resolve(), Job(image, out / image.relative_to(base).with_suffix(""))
            )

    writers: dict[str, Path] = {}
    for job in jobs.values():
        for ending in ("", _OVERLAY_ENDING) if with_overlays else ("",):
            # Without case, since Windows and macOS would take A.png and a.png for one file.
            other = writers.setdefault(str(job.output(ending)).casefold(), job.image)
            if other != job.image:
                raise InputError(
                    f"{other} and {job.image} would both be written as {job.output(ending)}. "
                    "Rename one, or predict them into separate folders."
                )
        if job.output(job.image.suffix).resolve() in jobs:
            raise InputError(f"{out} holds the input {job.image}; choose another folder for --out.")
    return list(jobs.values())


def run_job(predictor: Predictor, job: Job, with_overlay: bool) -> None:
    """Write `<stem>.png`, or `<stem>.tif` for a georeferenced image."""
    picture = predictor.read(job.image)
    mask_path = job.output(".png" if picture.grid is None else ".tif")
    check_replaceable(mask_path, job.image)
    mask = predictor.segment(picture)
    if picture.grid is None:
        write_png(mask_path, mask, job.image, predictor.palette)
    else:
        import rasterio

        layout = {"dtype": "uint8", "nodata": 255, "compress": "deflate", "tiled": True}
        with (
            writing_result(mask_path, job.image) as partial,
            rasterio.open(
                partial, "w", "GTiff", *mask.shape[::-1], 1, *picture.grid, **layout
            ) as out,
        ):
            out.write_colormap(1, dict(enumerate(colour_table(predictor.palette).tolist())))
            out.write(mask, 1)
    if with_overlay:
        write_png(
            job.output(f"{_OVERLAY_ENDING}.png"),
            overlay(picture, mask, predictor.palette),
            job.image,
        )
