"""`predict` on video."""

import argparse
import math
import time
from collections.abc import Sequence
from pathlib import Path

from ..console import Meter, new_console, say
from ..errors import InputError
from ..inference import Predictor
from ..inference.frames import FileFrames, Frame, LiveFrames, is_live
from ..inference.planning import plan_videos
from ..inference.video import watch_video
from ..inference.watch import Polygon, Watch


def add_video_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument_group("video: files, globs, camera:N or a URL").add_argument
    option(
        "--zone", action="append", default=[], metavar="[NAME=]X,Y,X,Y,...",
        help="a polygon in the frame's pixels; may be repeated",
    )  # fmt: skip
    option("--objects", nargs="+", default=[], metavar="CLASS", help="default: all but background")
    option(
        "--patience", type=float, default=1.0, metavar="SECONDS", help="until no_signal; default: 1"
    )
    option("--duration", type=float, default=math.inf, metavar="SECONDS", help="stop a live source")


def _zones(given: Sequence[str]) -> dict[str, Polygon]:
    zones: dict[str, Polygon] = {}
    for number, text in enumerate(given, 1):
        name, _, corners = text.rpartition("=")
        name = name or f"zone{number}"
        try:
            values = [float(value) for value in corners.replace(",", " ").split()]
            points = list(zip(values[::2], values[1::2], strict=True))
        except ValueError:
            values, points = [], []
        if len(points) < 3 or not all(abs(value) < 1e6 for value in values) or name in zones:
            raise InputError(
                f"--zone {text} needs a name of its own and three or more X,Y corners."
            )
        if max(map(abs, values)) <= 1:
            raise InputError(f"--zone {text} must be in pixels, not in shares of the frame.")
        zones[name] = points
    return zones


def predict_videos(
    predictor: Predictor, sources: Sequence[str], arguments: argparse.Namespace
) -> int:
    """A bad file is reported and the rest go on; the exit status then is 1."""
    if len(sources) > 1 and any(map(is_live, sources)):
        raise InputError("A live source must be the only input. Run one command for each.")
    if arguments.duration != math.inf and not is_live(sources[0]):
        raise InputError("--duration is for live sources; a file is always run to its end.")
    if not arguments.patience > 0:
        raise InputError("--patience must be above 0.")
    zones, status = _zones(arguments.zone), 0
    for source, out in plan_videos(sources, arguments.out).items():
        watch = Watch(predictor.classes, arguments.objects, zones, arguments.min_size)
        try:
            _predict_one(predictor, source, watch, out, arguments)
        except InputError as error:
            new_console(stderr=True).print(f"error: {error}")
            status = 1
    return status


def _predict_one(
    predictor: Predictor, source: str, watch: Watch, out: Path, arguments: argparse.Namespace
) -> None:
    live = is_live(source)
    frames = LiveFrames(source, arguments.patience) if live else FileFrames(Path(source))
    if live:
        say(f"Watching {frames.name}; Ctrl-C stops.")
    start = time.monotonic()
    with Meter("Frame", frames.promised) as meter:

        def on_frame(frame: Frame) -> bool:
            if frame.number < frames.promised and not live:
                meter.update(frame.number + 1)
            return not live or time.monotonic() - start < arguments.duration

        log, seen, dropped = watch_video(predictor, frames, watch, out, arguments.overlay, on_frame)
    rate = seen / (time.monotonic() - start)
    say(f"{frames.name}: {seen} frames at {rate:.1f} a second, {dropped} dropped. Wrote {log}")
