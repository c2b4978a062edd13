"""Pairs images with their masks."""

import unicodedata
from pathlib import Path

from ...io.image_files import list_images
from ...utils.errors import InputError
from ..samples import Sample, Split


def pair_files(images: Path, masks: Path, mask_suffix: str = "") -> Split:
    """Every image below `images`, with the mask of the same stem below `masks` if there is one."""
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
    side_by_side = images.resolve() == masks.resolve()
    if side_by_side and not mask_suffix:
        raise InputError(f"Images and masks share {images}, so dataset.yaml needs 'mask_suffix'.")
    samples = [
        Sample(name, path, mask_paths.get(name + mask_suffix))
        for name, path in image_paths.items()
        if not (
            side_by_side and name.endswith(mask_suffix) and name[: -len(mask_suffix)] in mask_paths
        )
    ]
    if samples and mask_paths and not any(sample.mask for sample in samples):
        first = samples[0].name
        endings = sorted((n[len(first) :] for n in mask_paths if n.startswith(first)), key=len)
        problems.append(
            f"No image in {images} has a mask of the same stem in {masks} (such as "
            f"{samples[0].image.name} and {next(iter(mask_paths.values())).name}). "
            "If the masks' stems have an ending, give it as 'mask_suffix' in dataset.yaml"
            + (f": it seems to be {endings[0]!r}." if endings and endings[0] else ".")
        )
    return Split(samples, problems)


def normalised(name: str) -> str:
    """The name in Unicode's composed form, since macOS decomposes accents in file names."""
    return unicodedata.normalize("NFC", name)
