"""Charts as SVG. They name a network by its number and colour, so no user's text is typeset."""

import io
from collections.abc import Callable, Sequence

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from .groups import Curve, Run, RunGroup


def colour_of(network: RunGroup) -> str:
    colours = colormaps["tab10"]
    return to_hex(colours((network.number - 1) % colours.N))


def accuracy_against_speed(networks: Sequence[RunGroup]) -> bytes:
    axes = _axes("FPS", "mIoU (%)")
    for network in networks:
        if (speed := network.score("FPS")) and (accuracy := network.score("mIoU")):
            bars = accuracy.deviation, speed.deviation
            axes.errorbar(speed.mean, accuracy.mean, *bars, fmt="o", color=colour_of(network))
            _label(axes, network, speed.mean, accuracy.mean)
    axes.margins(0.12)
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    return _svg(axes)


def curves(
    networks: Sequence[RunGroup], quantity: str, curve_of: Callable[[Run], Curve]
) -> bytes | None:
    """A line for each run; None if none has logged `quantity`."""
    axes = _axes("Iteration", quantity)
    for network in networks:
        drawn = [sorted(curve.items()) for curve in map(curve_of, network.runs) if curve]
        for points in drawn:
            steps, values = zip(*points, strict=True)
            axes.plot(steps, values, ".-" if len(steps) < 12 else "-", color=colour_of(network))
        if drawn:
            _label(axes, network, *drawn[0][-1])
    return _svg(axes) if axes.lines else None


def _axes(across: str, up: str) -> Axes:
    axes = Figure((4.6, 3.4), layout="constrained").add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _label(axes: Axes, network: RunGroup, x: float, y: float) -> None:
    axes.annotate(
        str(network.number), (x, y), (5, 4), textcoords="offset points", color=colour_of(network)
    )


def _svg(axes: Axes) -> bytes:
    with io.BytesIO() as file:
        axes.figure.savefig(file, format="svg")  # type: ignore[union-attr]
        return file.getvalue()
