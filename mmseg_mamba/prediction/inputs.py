"""Finds the images and scenes in what a user names, and says which files it passes over."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..geo.local import referenced_files
from ..geo.products import is_granule_tree, product_at, products_in
from ..io.image_files import IMAGE_SUFFIXES, is_raster
from ..io.provenance import is_result
from ..utils.console import say
from ..utils.errors import InputError
from ..utils.files import real_path
from ..utils.text import first_few

_MOST_NAMED = 5
# Files that only describe an image, or a folder.
_SIDECAR = re.compile(
    r"(?i)(\.(aux|aux\.xml|ovr|rrd|msk|hdr|prj|wld|(tf|tiff?|jg|jpe?g|pg|png|j2|bp|gf)w)|_MTL\.\w+"
    r"|^Thumbs\.db|^desktop\.ini)$"
)


def is_glob(given: Path) -> bool:
    return glob.has_magic(str(given)) and not given.exists()


def glob_matches(pattern: Path) -> tuple[list[Path], Path]:
    """The glob's matches that are not hidden, and the folder before its first wildcard."""
    fixed = next(i for i, part in enumerate(pattern.parts) if glob.has_magic(part))
    base = Path(*pattern.parts[:fixed])
    try:
        matches = sorted(base.glob(Path(*pattern.parts[fixed:]).as_posix()))
    except ValueError as error:
        raise InputError(f"{pattern} is not a valid glob: {error}.") from None
    shown = [path for path in matches if not any(p[0] == "." for p in path.relative_to(base).parts)]
    return shown, base


def _is_image(path: Path) -> bool:
    """ENVI's files have any suffix or none, and are known by their header."""
    has_header = path.suffix.lower() in ("", ".dat") and path.with_suffix(".hdr").is_file()
    return path.suffix.lower() in IMAGE_SUFFIXES or has_header


def _walk(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images and products in and below `folder`, and its other files, but none hidden."""
    found: list[Path] = []
    others: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        seen.add(real_path(here))
        products = products_in(here)
        found += [product.path for product in products]
        if products and is_granule_tree(here):
            folders.clear()
            continue
        folders[:] = sorted(n for n in folders if n[0] != "." and real_path(here / n) not in seen)
        bands = {path for product in products for path in product.bands.values()}
        prefixes = tuple(product.name if len(products) > 1 else "" for product in products)
        for path in (here / name for name in sorted(names) if name[0] != "."):
            if path not in bands:
                # What lies beside a product's bands is its preview, or some other layer of it.
                is_input = _is_image(path) and not path.name.startswith(prefixes)
                (found if is_input else others).append(path)
    return found, others


def _parts_of_vrts(paths: Iterable[Path]) -> set[Path]:
    parts: set[Path] = set()
    for path in (path for path in paths if path.suffix.lower() == ".vrt"):
        with suppress(InputError):  # reading it reports the fault
            parts.update(map(real_path, referenced_files(path)))
    return parts


def _pass_over(paths: Sequence[Path], base: Path, what: str) -> None:
    if paths:
        names = [path.relative_to(base).as_posix() for path in paths]
        say(f"Passed over {len(paths)} {what} in {base}: {first_few(names, _MOST_NAMED)}")


def find_inputs(
    given: Path, out: Path | None = None, rasters_only: bool = False, with_results: bool = False
) -> tuple[list[Path], Path]:
    """The inputs in a file, folder or glob, and the folder below which their paths are mirrored."""
    if given.is_file() or (not given.exists() and product_at(given)):
        return [given], given.parent
    if given.is_dir():
        (found, others), base = _walk(given), given
    elif is_glob(given):
        matches, base = glob_matches(given)
        found = [p for p in matches if (_is_image(p) if p.is_file() else product_at(p))]
        others = sorted({path for path in matches if path.is_file()} - {*found})
    else:
        raise InputError(f"There is no file or folder {given}.")
    if out is not None and real_path(base) in real_path(out).parents:
        found, others = (
            [p for p in each if real_path(out) not in real_path(p).parents]
            for each in (found, others)
        )

    is_tiled = cache(lambda folder: is_result(folder / "dataset.yaml"))

    def is_ours(path: Path) -> bool:
        return is_result(path) or any(
            is_tiled(base / f) for f in path.relative_to(base).parents[:-1]
        )

    inputs = [path for path in found if with_results or not is_ours(path)]
    if len(inputs) < len(found):
        say(f"Passed over {len(found) - len(inputs)} earlier result(s) in {given}")
    parts = _parts_of_vrts(inputs)
    in_vrts = {path for path in inputs if parts and real_path(path) in parts}
    photos = {path for path in inputs if rasters_only and not is_raster(path)}
    others = [p for p in sorted({*others, *photos}) if not (_SIDECAR.search(p.name) or is_ours(p))]
    _pass_over(sorted(in_vrts), base, "part(s) of a VRT")
    _pass_over(others, base, "other file(s)")
    if inputs := [path for path in inputs if path not in in_vrts and path not in photos]:
        return inputs, base
    raise InputError(
        f"{given} holds no {'scenes' if rasters_only else 'images'}. In a folder, these are looked "
        f"for: {', '.join(IMAGE_SUFFIXES)}. A file in another format can be given by name."
    )


def find_rasters(inputs: Sequence[Path], with_results: bool = False) -> list[Path]:
    """The files given, and the scenes of the folders and globs."""
    return [path for given in inputs for path in find_inputs(given, None, True, with_results)[0]]
