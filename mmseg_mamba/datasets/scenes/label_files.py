"""Decides which label files belong to which scene."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...geo.products import scene_stem
from ...geo.vectors import VECTOR_SUFFIXES
from ...io.image_files import RASTER_SUFFIXES
from ...io.provenance import is_result
from ...utils.errors import InputError
from ...utils.text import first_few

_SUFFIXES = (*VECTOR_SUFFIXES, *RASTER_SUFFIXES, ".png")
_STEM = "{stem}"


def _is_extra(path: Path) -> bool:
    """Of what `predict` writes, only the maps are labels."""
    return is_result(path) and (path.suffix != ".tif" or path.stem.endswith("_confidence"))


def _files_in(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"There is no label file {path}.")
    inside = (
        each
        for each in sorted(path.rglob("*"))
        if each.suffix.lower() in _SUFFIXES and not _is_extra(each)
    )
    if files := [f for f in inside if not any(p[0] == "." for p in f.relative_to(path).parts)]:
        return files
    raise InputError(f"{path} holds no label files ({', '.join(_SUFFIXES)}).")


def _owner(file: Path, stems: set[str]) -> str | None:
    """The longest of the stems that is the file's, short of words before or after it."""
    cuts = [found.start() for found in re.finditer(r"[-_. ]", file.stem)]
    parts = [file.stem, *(file.stem[:cut] for cut in cuts), *(file.stem[cut + 1 :] for cut in cuts)]
    return max(stems.intersection(parts), key=len, default=None)


def pair_label_files(given: Sequence[Path], scenes: Sequence[Path]) -> dict[Path, list[Path]]:
    """Files that are named after the scenes belong to those alone. Any others belong to all."""
    stems = {scene: scene_stem(scene) for scene in scenes}
    if any(_STEM in str(path) for path in given):
        found = {
            scene: [
                file for path in given for file in _files_in(Path(str(path).replace(_STEM, stem)))
            ]
            for scene, stem in stems.items()
        }
    else:
        files = list(dict.fromkeys(file for path in given for file in _files_in(path)))
        found = _by_name(files, {s: stem for s, stem in stems.items() if s not in files} or stems)
    labels = {file.resolve() for files in found.values() for file in files}
    return {scene: files for scene, files in found.items() if scene.resolve() not in labels}


def _by_name(files: list[Path], stems: dict[Path, str]) -> dict[Path, list[Path]]:
    owned, known = defaultdict(list), set(stems.values())
    for file in files if len(files) > 1 else ():
        owned[_owner(file, known)].append(file)
    if not known & owned.keys():
        return dict.fromkeys(stems, files)
    if len(known) < len(stems):
        raise InputError(
            "Two scenes have the same stem, so their labels can't be told apart by name."
        )
    if lacking := [scene for scene, stem in stems.items() if stem not in owned]:
        raise InputError(
            f"The label files are named after the scenes, but none after {first_few(lacking, 3)}."
        )
    return {scene: owned[stem] for scene, stem in stems.items()}
