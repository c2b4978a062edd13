"""Decides where a prediction's results go."""

from collections.abc import Sequence
from pathlib import Path

from ..geo.grid import Grid
from ..geo.products import scene_stem
from ..geo.stacks import open_stack
from ..geo.vectors import Polygons
from ..io.image_files import is_scene
from ..io.provenance import check_replaceable, is_result
from ..utils.console import say
from ..utils.errors import InputError
from ..utils.files import real_path
from ..utils.text import first_few
from .areas import AREAS_FILE
from .inputs import find_inputs, glob_matches, is_glob
from .outputs import Job, OutputOptions
from .video.live import is_live


def _check_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out takes a folder.")


def plan_videos(sources: Sequence[str], out: Path) -> dict[str, Path]:
    """Each file or live source, and the folder for its results."""
    _check_folder(out)
    folders: dict[str, Path] = {}
    for source in sources:
        if is_live(source) or not is_glob(Path(source)):
            folders.setdefault(source, out)
            continue
        matches, base = glob_matches(Path(source))
        # An overlay is a video too, and may lie beside its source.
        videos = [path for path in matches if path.is_file() and not is_result(path)]
        if not videos:
            raise InputError(f"{source} matches no videos.")
        for video in videos:
            folders.setdefault(str(video), out / video.parent.relative_to(base))
    return folders


def plan_jobs(
    inputs: Sequence[Path], out: Path, options: OutputOptions, all_scenes: bool = False
) -> list[Job]:
    _check_folder(out)
    jobs: dict[Path, Job] = {}
    for given in inputs:
        images, base = find_inputs(given, out=out)
        masks = filter(None, map(options.scene.clouds.file_of, images))
        clouds = {(mask.name, real_path(mask)) for mask in masks}
        for image in images:
            if (image.name, real_path(image)) not in clouds:
                folder = out if image == base else out / image.parent.relative_to(base)
                jobs.setdefault(
                    real_path(image),
                    Job(image, folder / scene_stem(image), all_scenes or is_scene(image)),
                )

    if options.scene.aoi:
        jobs = _within(Polygons(options.scene.aoi), jobs)
    writers: dict[str, Path] = {}
    for job in jobs.values():
        for path in job.outputs(options).values():
            # Without case, since Windows and macOS would take A.png and a.png for one file.
            if (other := writers.setdefault(str(path).casefold(), job.image)) != job.image:
                raise InputError(
                    f"{other} and {job.image} would both be written as {path}. "
                    "Give the folder that holds both, or predict them into separate folders."
                )
        if job.image.is_file() and real_path(job.output_stem.with_name(job.image.name)) in jobs:
            raise InputError(f"{out} holds the input {job.image}; choose another folder for --out.")
    if any(job.is_scene for job in jobs.values()):
        check_replaceable(out / AREAS_FILE, None)
    return list(jobs.values())


def _within(aoi: Polygons, jobs: dict[Path, Job]) -> dict[Path, Job]:
    def is_outside(job: Job) -> bool:
        try:
            with open_stack(job.image) as (raster, _):
                return job.is_scene and aoi.window_on(Grid.of(raster)) is None
        except InputError:  # running the job reports the fault
            return False

    outside = {key: job.image for key, job in jobs.items() if is_outside(job)}
    names = first_few(list(outside.values()), 5)
    if len(outside) == len(jobs):
        raise InputError(f"The area of {aoi.path} lies outside every scene: {names}.")
    if outside:
        say(f"Passed over {len(outside)} scene(s) outside {aoi.path}: {names}")
    return {key: job for key, job in jobs.items() if key not in outside}
