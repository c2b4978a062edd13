"""Finds the inputs of a prediction, and where their results go."""

import glob
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ..io.image_files import IMAGE_SUFFIXES, is_scene, is_tiff, list_images
from ..io.provenance import check_replaceable, is_result
from ..utils.console import say
from ..utils.errors import InputError
from ..utils.files import real_path
from .outputs import AREAS_FILE, Job, OutputOptions
from .video.frames import is_live


def expand(given: Path) -> tuple[list[Path], Path]:
    """The images of a file, folder or glob, and the folder below which their paths are mirrored."""
    if given.is_file():
        return [given], given.parent
    if given.is_dir():
        return list_images(given), given
    if not _is_glob(given):
        raise InputError(f"There is no file or folder {given}.")
    matches, base = _matches(given)
    return [path for path in matches if path.suffix.lower() in IMAGE_SUFFIXES], base


def without_results(paths: Sequence[Path], given: Path, base: Path) -> list[Path]:
    """Leave out the masks, maps and tiles that were written into a folder of inputs earlier."""
    if given.is_file():
        return list(paths)
    is_tiled = cache(lambda folder: is_result(folder / "dataset.yaml"))
    inputs = [
        path
        for path in paths
        if not is_result(path)
        and not any(is_tiled(base / folder) for folder in path.relative_to(base).parents[:-1])
    ]
    if len(inputs) < len(paths):
        say(f"Passed over {len(paths) - len(inputs)} earlier result(s) in {given}")
    return inputs


def _is_glob(given: Path) -> bool:
    return glob.has_magic(str(given)) and not given.exists()


def _matches(pattern: Path) -> tuple[list[Path], Path]:
    """The glob's matches that are not hidden, and the folder before its first wildcard."""
    fixed = next(i for i, part in enumerate(pattern.parts) if glob.has_magic(part))
    base = Path(*pattern.parts[:fixed])
    try:
        matches = sorted(base.glob(Path(*pattern.parts[fixed:]).as_posix()))
    except ValueError as error:
        raise InputError(f"{pattern} is not a valid glob: {error}.") from None
    shown = [path for path in matches if not any(p[0] == "." for p in path.relative_to(base).parts)]
    return shown, base


def _check_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out takes a folder.")


def plan_videos(sources: Sequence[str], out: Path) -> dict[str, Path]:
    """Each file or live source, and the folder for its results."""
    _check_folder(out)
    folders: dict[str, Path] = {}
    for source in sources:
        if is_live(source) or not _is_glob(Path(source)):
            folders.setdefault(source, out)
            continue
        matches, base = _matches(Path(source))
        # An overlay is a video too, and may lie beside its source.
        videos = [path for path in matches if path.is_file() and not is_result(path)]
        if not videos:
            raise InputError(f"{source} matches no videos.")
        for video in videos:
            folders.setdefault(str(video), out / video.parent.relative_to(base))
    return folders


def plan_jobs(inputs: Sequence[Path], out: Path, options: OutputOptions) -> list[Job]:
    _check_folder(out)
    jobs: dict[Path, Job] = {}
    for given in inputs:
        images, base = expand(given)
        if not given.is_file() and real_path(base) in real_path(out).parents:
            images = [image for image in images if real_path(out) not in real_path(image).parents]
        images = without_results(images, given, base)
        if not images:
            raise InputError(f"{given} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
        masks = filter(None, map(options.scene.cloud_mask_of, images))
        clouds = {(mask.name, real_path(mask)) for mask in masks}
        for image in images:
            if (image.name, real_path(image)) not in clouds:
                stem = out / image.relative_to(base).with_suffix("")
                jobs.setdefault(real_path(image), Job(image, stem, is_scene(image)))

    writers: dict[str, Path] = {}
    for job in jobs.values():
        for path in job.outputs(options).values():
            # Without case, since Windows and macOS would take A.png and a.png for one file.
            if (other := writers.setdefault(str(path).casefold(), job.image)) != job.image:
                raise InputError(
                    f"{other} and {job.image} would both be written as {path}. "
                    "Give the folder that holds both, or predict them into separate folders."
                )
        if real_path(job.output_stem.with_name(job.image.name)) in jobs:
            raise InputError(f"{out} holds the input {job.image}; choose another folder for --out.")
    if any(job.is_scene for job in jobs.values()):
        check_replaceable(out / AREAS_FILE, None)
    return list(jobs.values())


def find_rasters(inputs: Sequence[Path], with_results: bool = False) -> list[Path]:
    """The files given, and the TIFFs of the folders and globs."""
    found = []
    for given in inputs:
        paths, base = expand(given)
        rasters = [path for path in paths if is_tiff(path) or path == given]
        rasters = rasters if with_results else without_results(rasters, given, base)
        if not rasters:
            raise InputError(f"{given} holds no TIFFs.")
        found += rasters
    return found
