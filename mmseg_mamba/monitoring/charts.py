"""Draws a map of change, and districts' areas over time."""

import warnings
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..io.drawing import Palette, colour_table
from ..utils.text import printable

_MOST_ENTRIES, _LONGEST_NAME = 10, 60
_PARTLY_SEEN = 0.1  # of a district unseen


def _plain(text: str) -> str:
    """Matplotlib would take what lies between dollar signs for a formula."""
    return printable(text)[:_LONGEST_NAME].replace("$", r"\$")


def _save(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, format="png", dpi=128, pil_kwargs={"compress_level": 1})


def draw_change(
    path: Path, codes: np.ndarray, colours: Palette, areas: Sequence[Sequence[Any]], title: str
) -> None:
    """`areas` has each value with its name, pixels and hectares."""
    figure, table = Figure((10, 7), layout="constrained"), colour_table(colours)
    axes = figure.add_subplot(xticks=[], yticks=[], title=_plain(title))
    axes.imshow(table[codes], interpolation="nearest")
    largest = sorted((row for row in areas if row[2]), key=lambda row: -row[2])[: 2 * _MOST_ENTRIES]
    figure.legend(
        [Patch(facecolor=table[value] / 255, edgecolor="grey") for value, *_ in largest],
        [
            f"{_plain(name)}: "
            + (f"{pixels:,} pixels" if hectares is None else f"{hectares:,.2f} ha")
            for _, name, pixels, hectares in largest
        ],
        loc="outside right upper",
        frameon=False,
    )
    _save(figure, path)


Series = Sequence[tuple[date, float, float]]  # each date's hectares, and the share that was unseen


def draw_series(path: Path, series: Mapping[str, Series]) -> None:
    """A line for each of the largest. A date on which much was unseen is left off it."""
    figure = Figure((9, 5), layout="constrained")
    axes = figure.add_subplot(ylabel="Hectares")
    names = sorted(series, key=lambda name: -max(area for _, area, _ in series[name]))[
        :_MOST_ENTRIES
    ]
    lines, labels = [], []
    for name in names:
        dates, areas, unseen = map(np.array, zip(*series[name], strict=True))
        # A district that reaches beyond the maps is never seen whole.
        is_seen = unseen <= unseen.min() + _PARTLY_SEEN
        most_seen = f" (at most {1 - unseen.min():.0%} seen)" * bool(unseen.min() > _PARTLY_SEEN)
        labels.append(_plain(name) + most_seen)
        lines += axes.plot(dates[is_seen], areas[is_seen], "o-")
        axes.plot(
            dates[~is_seen], areas[~is_seen], "o", color=lines[-1].get_color(), fillstyle="none"
        )
    shown = f"The {len(names)} largest of {len(series)}. " * (len(names) < len(series))
    axes.set_title(
        f"{shown}On a hollow point, less was seen than on the best date.", fontsize="medium"
    )
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    figure.legend(lines, labels, loc="outside right upper", frameon=False)
    _save(figure, path)
