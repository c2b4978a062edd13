"""The classes that masks imply by themselves; or a `dataset.yaml` to start from, if in doubt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...io.masks import Mask, Value, value_rgb
from ...utils.errors import InputError
from ...utils.labels import MAX_CLASSES
from ...utils.text import printable
from .census import ValueCounts, count_values
from .declared import JPEG_NOISE, OTHER, Legend, distances, listed

_EXAMPLE = "classes:\n  land: 0\n  water: '#0000FF'\nignore: [255]\n"
_BLACK_AND_WHITE = ({0, 255}, {0, 65535})
_NO_MASKS = "none can be read"
_FEW_VALUES = 32  # up to this many, even a value found only in thin lines is a class
_THIN = 0.05  # the share of inner pixels under which a value fills no area
_HIGHEST_USUAL_ID = 63  # beside higher values, 255 is one more grey level and not "ignore"
_FEWEST_BLENDS, _MIDDLE_GREYS = 4, set(range(_HIGHEST_USUAL_ID + 1, 255))  # of black and white

Censuses = Sequence[tuple[Path, ValueCounts]]


class Guess(NamedTuple):
    legend: Legend | None  # None if not even a proposal can be made
    doubt: str | None = None  # why the user has to decide
    proposal: str | None = None  # `legend` as YAML, if in doubt

    @property
    def needs_yaml(self) -> bool:
        """Whether the user must declare the classes. Unreadable masks are reported differently."""
        return self.doubt not in (None, _NO_MASKS)

    def problem(self, root: Path) -> str:
        return f"The classes of the masks in {root} are unclear: {self.doubt}."

    def remedy(self, root: Path) -> str:
        how = "This fits them; give the classes their names" if self.proposal else "Like this"
        return f"Declare them in {root / 'dataset.yaml'}. {how}:\n\n{self.proposal or _EXAMPLE}"

    def certain(self, root: Path, advice: str | None = None) -> Legend:
        if self.legend is None or self.doubt is not None:
            raise InputError(f"{self.problem(root)} {advice or self.remedy(root)}")
        return self.legend


@dataclass
class _Use:
    """How one value is used over all the masks."""

    shown_as: Value
    example: Path  # the mask with the most of it
    lossy: bool  # found in lossy masks only
    most: int = 0
    pixels: int = 0
    inner_pixels: int = 0
    masks: int = 0

    @property
    def thin(self) -> bool:
        return self.inner_pixels < _THIN * self.pixels


def infer_legend(
    root: Path, masks: Iterable[Mask], advice: str | None = None, ignore: Sequence[Value] = ()
) -> Legend:
    """The legend of masks that can be read one way only."""
    censuses = [(mask.path, count_values(mask)) for mask in masks]
    return guess_legend(censuses, ignore).certain(root, advice)


def guess_legend(censuses: Censuses, ignore: Sequence[Value] = ()) -> Guess:
    """Guess the legend. It is certain only for black and white, or for ids from 0 with no gap."""
    doubt = _palette_doubt(censuses) if censuses else _NO_MASKS
    by_index = doubt is None and any(
        census.indices and _has_colours(census) for _, census in censuses
    )
    uses = {v: use for v, use in _uses(censuses, by_index).items() if v not in ignore}
    zero_is_nodata = any(census.nodata == 0 for _, census in censuses)
    if doubt := doubt or _value_doubt(uses, zero_is_nodata):
        return _propose(uses, doubt, zero_is_nodata, sum(census.size for _, census in censuses))
    values = (
        sorted(uses, key=value_rgb)
        if uses.keys() in _BLACK_AND_WHITE
        else range(len(uses.keys() - {255}))
    )
    names = ["background", "foreground"] if len(values) == 2 else _numbered(len(values))
    return Guess(Legend(names, [(value,) for value in values]))


def _numbered(count: int) -> list[str]:
    return [f"class_{label}" for label in range(count)]


def _has_colours(census: ValueCounts) -> bool:
    return any(isinstance(value, str) for value in census.values)


def _palette_doubt(censuses: Censuses) -> str | None:
    """Why palette indices can't stand for classes, if they can't."""
    coloured = [(path, census) for path, census in censuses if _has_colours(census)]
    if not any(census.indices for _, census in coloured):
        return None
    if plain := [path for path, census in coloured if not census.indices]:
        return f"they are in colours, some with a palette and some, like {plain[0]}, without"
    shown_as: dict[Value, Value] = {}
    for path, census in censuses:
        for index, colour in zip(census.indices or (), census.values, strict=False):
            if shown_as.setdefault(index, colour) != colour:
                return f"{path} has a palette unlike the others"
    return None


def _uses(censuses: Censuses, by_index: bool) -> dict[Value, _Use]:
    uses: dict[Value, _Use] = {}
    # Exact values first, for the inexact ones to join.
    for path, census in sorted(censuses, key=lambda item: item[1].lossy):
        values = census.indices if by_index and census.indices else census.values
        for value, shown_as, pixels, inner_pixels in zip(
            values, census.values, census.pixels, census.inner_pixels, strict=True
        ):
            if value != value or (value == census.nodata and value not in (0, 255)):
                continue
            if census.lossy and uses and value not in uses:
                away = distances(np.array([value_rgb(known) for known in uses]), value)
                value = list(uses)[away.argmin()] if away.min() <= JPEG_NOISE else value
            use = uses.setdefault(value, _Use(shown_as, path, census.lossy))
            use.pixels += pixels
            use.inner_pixels += inner_pixels
            use.masks += 1
            if pixels > use.most:
                use.most, use.example = pixels, path
    return uses


def _blends(uses: dict[Value, _Use]) -> set[Value]:
    """The values that smoothing or resizing has left along the edges between classes."""
    thin = {value for value, use in uses.items() if use.thin}
    areas = uses.keys() - thin
    is_blurred_binary = areas == {0, 255} and len(thin) >= _FEWEST_BLENDS
    if is_blurred_binary and all(isinstance(v, int) for v in thin) and thin & _MIDDLE_GREYS:
        return thin
    return thin if len(uses) > _FEW_VALUES and len(thin) > len(areas) >= 2 else set()


def _value_doubt(uses: dict[Value, _Use], zero_is_nodata: bool) -> str | None:
    if uses.keys() in _BLACK_AND_WHITE:
        return None
    if blends := _blends(uses):
        example = uses[min(blends, key=value_rgb)].example
        return (
            f"they hold areas of {listed(uses.keys() - blends)}, with many other values along the "
            f"edges, as smoothing or resizing leaves them (see {example})"
        )
    ids = uses.keys() - {255}
    if len(ids) < 2 or ids != set(range(len(ids))):
        odd = min((v for v in ids if v not in range(len(ids))), key=value_rgb, default=None)
        where = "" if odd is None else f" ({odd} is in {uses[odd].example})"
        return f"they hold {listed(uses) or 'nothing'}{where}"
    return "0 is tagged as nodata, yet may be a class" if zero_is_nodata and len(ids) > 2 else None


def _propose(uses: dict[Value, _Use], doubt: str, zero_is_nodata: bool, total: int) -> Guess:
    """Propose a class for each value from dark to light, except those that are usually ignored."""
    blends = _blends(uses)
    values = sorted(uses.keys() - blends, key=lambda v: (sum(value_rgb(v)), value_rgb(v)))
    are_ids = all(isinstance(v, int) and v <= _HIGHEST_USUAL_ID for v in values if v != 255)
    reasons: dict[Value, str] = {
        value: "is JPEG's blur" for value in values if uses[value].lossy and uses[value].thin
    }
    if zero_is_nodata:
        reasons[0] = "is tagged as nodata"
    if are_ids or (255 in uses and uses[255].shown_as != 255):
        reasons[255] = "usually means unlabelled"
    ignored: dict[Value, str] = {}
    for value, reason in reasons.items():
        if value in values and len(values) > 2:
            values.remove(value)
            ignored[value] = reason
    if not 2 <= len(values) <= MAX_CLASSES:
        return Guess(None, doubt)
    if blends:
        ignored[OTHER] = "is what lies along the edges"

    def spelt(value: Value) -> Value:
        """The value as it is written in YAML. Among colours, a grey is written as a colour too."""
        among_colours = any(isinstance(other, str) for other in values)
        is_grey = isinstance(value, int) and 0 <= value <= 255
        return f"#{value * 0x010101:06X}" if among_colours and is_grey else value

    legend = Legend(_numbered(len(values)), [[spelt(v)] for v in values], [*map(spelt, ignored)])
    lines = {
        f"  {name}: {spelt(value)!r}": _remark(value, uses[value], total)
        for name, value in zip(legend.names, values, strict=True)
    }
    if ignored:
        lines[f"ignore: {legend.ignore}"] = "; ".join(f"{spelt(v)} {r}" for v, r in ignored.items())
    width = max(len(setting) for setting in lines if setting.startswith(" "))
    text = "".join(f"{setting:{width}}  # {remark}\n" for setting, remark in lines.items())
    return Guess(legend, doubt, f"classes:\n{text}")


def _remark(value: Value, use: _Use, total: int) -> str:
    return (
        f"{use.pixels / total:.2%} of the pixels"
        + (f", shown as {use.shown_as}" if use.shown_as != value else "")
        + (", only in thin lines" if use.thin else "")
        + f", in {use.masks} mask(s) such as {printable(use.example.name)}"
    )
