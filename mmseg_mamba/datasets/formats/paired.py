"""Pairs images with their masks."""

import re
from collections.abc import Collection
from itertools import product
from pathlib import Path

from ...io.image_files import list_images
from ...utils.errors import InputError
from ..samples import Sample, Split, normalised
from .layout import shared_length

Affixes = tuple[str, str]  # what a stem has before and after the name of its sample

_MASK_ENDING = re.compile(r"(?i)[-_. ](masks?|labels?|lab|gt|seg|ann|annotation|target)[a-z]*$")


def mask_ending(folder: Path) -> str | None:
    """The one ending that marks masks among the images of `folder`, such as "_mask"."""
    endings = {
        found[0] for path in list_images(folder) if (found := _MASK_ENDING.search(path.stem))
    }
    return endings.pop() if len(endings) == 1 else None


def _bare(name: str, affixes: Affixes) -> str:
    folder, slash, stem = name.rpartition("/")
    return folder + slash + stem.removeprefix(affixes[0]).removesuffix(affixes[1])


def _affixes(names: Collection[str]) -> list[Affixes]:
    """The whole words with which all the stems begin or end, the shortest first."""
    stems = [name.rpartition("/")[2] for name in names]
    first = next(iter(stems), "")
    start = first[: shared_length(stems)]
    end = first[len(first) - shared_length(stem[::-1] for stem in stems) :]
    starts = [start[: found.end()] for found in re.finditer(r"[-_. ]|[A-Za-z]$", start)]
    ends = [end[found.start() :] for found in re.finditer(r"[-_. ]|^[A-Za-z]", end)]
    return list(product(["", *starts[:2]], ["", *reversed(ends[-3:])]))


def _best_affixes(images: Collection[str], masks: Collection[str]) -> tuple[Affixes, Affixes]:
    """Those that pair the most, if that is most of the images; else none."""
    of_images, of_masks = (
        {each: {_bare(name, each) for name in names} - {""} for each in _affixes(names)}
        for names in (images, masks)
    )
    paired = {(a, b): len(of_images[a] & of_masks[b]) for a, b in product(of_images, of_masks)}
    best = max(paired, key=paired.__getitem__)
    return best if 2 * paired[best] > min(len(images), len(masks)) else (("", ""), ("", ""))


def pair_files(images: Path, masks: Path, mask_suffix: str = "", image_suffix: str = "") -> Split:
    """Every image below `images`, with the mask of the same stem below `masks` if there is one.

    If no stems are the same, what all the images' or all the masks' stems share is set aside.
    """
    problems: list[str] = []

    def by_name(folder: Path, other: Path) -> dict[str, Path]:
        found: dict[str, Path] = {}
        holds_other = folder in other.parents
        for path in list_images(folder):
            if holds_other and other in path.parents:
                continue
            name = normalised(path.relative_to(folder).with_suffix("").as_posix())
            if found.setdefault(name, path) != path:
                problems.append(f"{found[name]} and {path} have the same stem; keep one.")
        return found

    image_paths, mask_paths = by_name(images, masks), by_name(masks, images)
    if images.resolve() == masks.resolve():
        if not mask_suffix:
            raise InputError(
                f"Images and masks share {images}, so dataset.yaml needs 'mask_suffix'."
            )
        own = {n for n in mask_paths if n.endswith(mask_suffix)}
        # An image's own name may end as the masks' do; then it has a mask in turn.
        own -= {
            n
            for n in own
            if n + mask_suffix in mask_paths and n.removesuffix(mask_suffix) not in mask_paths
        }
        image_paths = {name: path for name, path in image_paths.items() if name not in own}
        mask_paths = {name: mask_paths[name] for name in own}
    image_paths = {name: path for name, path in image_paths.items() if name.endswith(image_suffix)}
    example = next(iter(mask_paths.values()), None)
    mask_paths = {
        name.removesuffix(mask_suffix): path
        for name, path in mask_paths.items()
        if name.endswith(mask_suffix)
    }
    of_images, of_masks = ("", image_suffix), ("", "")
    if not image_suffix and not image_paths.keys() & mask_paths.keys():
        of_images, of_masks = _best_affixes(image_paths, mask_paths)
    mask_paths = {_bare(name, of_masks): path for name, path in mask_paths.items()}
    samples = [
        Sample(name, path, mask_paths.get(_bare(name, of_images)))
        for name, path in image_paths.items()
    ]
    if samples and example and not any(sample.mask for sample in samples):
        problems.append(
            f"No image in {images} has a mask of the same stem in {masks} (such as "
            f"{samples[0].image.name} and {example.name}). If their stems "
            "have endings, give them as 'image_suffix' and 'mask_suffix' in dataset.yaml."
        )
    return Split(samples, problems)
