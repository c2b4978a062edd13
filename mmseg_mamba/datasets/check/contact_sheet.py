"""One image of many samples beside their overlays, to see whether the masks are read rightly."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...io.drawing import Palette, as_photo, colour_table, default_palette, overlay, write_png
from ...io.images import LoadedImage, read_image
from ...io.masks import read_labels
from ...utils.errors import InputError
from ...utils.labels import IGNORED
from ...utils.text import printable
from ..samples import Sample
from .survey import Survey

_COLUMNS, _ROWS = 3, 6
_SIDE, _GAP, _LINE = 256, 12, 22  # in pixels: an image, the space around a cell, a line of text
_CELL_WIDTH = 2 * _SIDE + 2
_WIDTH = _COLUMNS * (_CELL_WIDTH + _GAP) + _GAP
_PAPER, _INK = (235, 235, 235), (0, 0, 0)


def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's font, since Pillow's own has little more than ASCII."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 14)


def write_contact_sheet(survey: Survey, path: Path) -> bool:
    """Write the sheet to `path`, and return whether there was anything to draw."""
    folder = survey.folder
    files = (
        p for split in folder.splits.values() for s in split.samples for p in (s.image, s.mask)
    )
    holders = {
        file.parent for file in files if file and file.suffix.lower() not in (".json", ".txt")
    }
    holders |= {folder.root / folder.spec.images, folder.root / folder.spec.masks}
    if any(holder.resolve() in path.resolve().parents for holder in holders):
        raise InputError(f"{path} would be taken for part of the data; give another --sheet.")
    pixels = contact_sheet(survey)
    if pixels is not None:
        write_png(path, pixels, None)  # with no source, so that any folder's sheet can replace it
    return pixels is not None


def contact_sheet(survey: Survey) -> np.ndarray | None:
    """Draw samples beside their overlays, as an RGB array; None if no sample can be read."""
    chosen = choose_samples(survey)
    if not chosen:
        return None
    palette, font = default_palette(survey.class_names), _font()
    cells = [_cell(survey, split, sample, palette, font) for split, sample in chosen]
    rows = [cells[start : start + _COLUMNS] for start in range(0, len(cells), _COLUMNS)]
    rows = [*_key(survey, palette, font), *rows]
    heights = [max(part.height for part in row) + _GAP for row in rows]
    sheet, top = Image.new("RGB", (_WIDTH, _GAP + sum(heights)), _PAPER), _GAP
    for row, height in zip(rows, heights, strict=True):
        left = _GAP
        for part in row:
            sheet.paste(part, (left, top))
            left += part.width + _GAP
        top += height
    return np.asarray(sheet)


def choose_samples(survey: Survey) -> list[tuple[str, Sample]]:
    """Choose an EXIF-rotated photo, a sample of each split and of each class, and then any."""
    usable = {
        split: [(split, reading) for reading in readings if reading.class_pixels]
        for split, readings in survey.readings.items()
    }
    everything = list(chain(*usable.values()))
    if not everything:
        return []
    pixels = np.array([reading.class_pixels for _, reading in everything])
    shares = pixels / np.maximum(pixels.sum(1, keepdims=True), 1)
    present = [label for label in pixels.sum(0).argsort() if pixels[:, label].any()]
    # Nearest to half, since an image that is all one class shows no edges.
    distance = np.where(pixels > 0, np.abs(shares - 0.5), 1)
    telling = [everything[distance[:, label].argmin()] for label in present]
    turned = [(split, reading) for split, reading in everything if reading.turned][:1]
    count = _COLUMNS * _ROWS
    spread = [part[:: max(1, len(part) * len(usable) // count)] for part in usable.values()]
    firsts, *others = zip_longest(*spread)
    wanted = filter(None, chain(turned, firsts, telling, *others, everything))
    chosen = list(dict.fromkeys((split, reading.sample) for split, reading in wanted))[:count]
    return sorted(chosen, key=lambda item: (list(usable).index(item[0]), item[1].name))


def _cell(
    survey: Survey, split: str, sample: Sample, palette: Palette, font: ImageFont.FreeTypeFont
) -> Image.Image:
    legend = survey.folder.guess().legend
    assert legend is not None and sample.mask is not None
    image = read_image(sample.image, survey.request)
    pixels = image.pixels[sample.region()]
    labels = legend.decode(read_labels(sample.mask, sample.shapes, image.pixels.shape[:2]))[
        sample.region()
    ]
    scale = _SIDE / max(labels.shape)
    size = (max(1, round(labels.shape[1] * scale)), max(1, round(labels.shape[0] * scale)))
    step = max(1, int(0.25 / scale))  # stretching all of a large raster would be slow
    image, labels = image._replace(pixels=pixels[::step, ::step]), labels[::step, ::step]
    if (missing := image.missing()) is not None:
        labels[missing] = IGNORED
    photo = Image.fromarray(as_photo(image)).resize(size)
    labels = np.asarray(Image.fromarray(labels).resize(size, Image.Resampling.NEAREST))
    tinted = overlay(LoadedImage(np.asarray(photo), "8-bit"), labels, palette)

    cell = Image.new("RGB", (_CELL_WIDTH, _LINE + size[1]), _PAPER)
    cell.paste(photo, (0, _LINE))
    cell.paste(Image.fromarray(tinted), (size[0] + 2, _LINE))
    name = printable(sample.name)
    caption = f"{printable(split)}: {name if len(name) <= 50 else '…' + name[-49:]}"
    ImageDraw.Draw(cell).text((0, 2), caption, _INK, font)
    return cell


def _key(
    survey: Survey, palette: Palette, font: ImageFont.FreeTypeFont
) -> Iterator[list[Image.Image]]:
    """Yield the rows of the sheet's key: each class's colour, id and name."""
    colours, names = colour_table(palette), survey.class_names
    row: list[Image.Image] = []
    titles = {label: f"{label} {name}" for label, name in enumerate(names)} | {IGNORED: "ignored"}
    for label, name in titles.items():
        untinted = label == 0 and len(names) == 2
        text = printable(name) + (" (not tinted)" if untinted else "")
        entry = Image.new("RGB", (_LINE + int(font.getlength(text)) + _GAP, _LINE - 4), _PAPER)
        pen = ImageDraw.Draw(entry)
        pen.rectangle((0, 1, 15, 16), None if untinted else tuple(colours[label].tolist()), _INK)
        pen.text((_LINE, 0), text, _INK, font)
        if row and sum(part.width + _GAP for part in [*row, entry]) > _WIDTH - _GAP:
            yield row
            row = []
        row.append(entry)
    yield row
