"""Runs a model on a video: a JSON line for each frame, and an overlay video if asked."""

import json
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ...inference.predictor import Predictor
from ...io.provenance import check_replaceable, inspect_result, writing_in_place, writing_result
from ...utils.errors import InputError
from .frames import FileFrames, Frame
from .live import LiveFrames
from .objects import ObjectFinder
from .overlay import OverlayVideo


class Summary(NamedTuple):
    files: dict[str, Path]
    frames: int
    dropped: int


@contextmanager
def _log(path: Path) -> Iterator[Callable[[dict[str, Any]], None]]:
    with path.open("w", encoding="utf-8") as file:
        yield lambda line: print(json.dumps(line), file=file, flush=True)


def _is_finished(log: Path) -> bool:
    if not log.is_file():
        return False
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 200, 0))
        return b'"status": "end"' in file.read()


@contextmanager
def _writing(path: Path, source: Path | None, keep_earlier: bool) -> Iterator[Path]:
    """Yield where to write: `path`, or a hidden file that replaces it only once it is whole."""
    if keep_earlier:
        with writing_result(path, source) as partial:
            yield partial
    else:
        with writing_in_place(path, source):
            yield path


def _described(
    predictor: Predictor, frames: FileFrames | LiveFrames, finder: ObjectFinder
) -> Generator[tuple[Frame, Any, dict[str, Any]], None, None]:
    """Each frame with its mask and what was found in it."""
    with closing(iter(frames)) as opened:  # type: ignore[type-var]
        for frame in opened:
            if frame.pixels is None:
                yield frame, None, {}
            else:
                mask = predictor(frame.pixels, frames.name)
                yield frame, mask, finder.describe(mask)


def segment_video(
    predictor: Predictor,
    frames: FileFrames | LiveFrames,
    finder: ObjectFinder,
    out: Path,
    with_overlay: bool = False,
    on_frame: Callable[[Frame], bool] = lambda frame: True,
) -> Summary:
    """Run until the video ends or `on_frame` returns False. The log's last line says which."""
    source = Path(frames.name) if isinstance(frames, FileFrames) else None
    stem = (
        source.stem
        if source
        else f"{frames.name.replace(':', '-')}_{time.strftime('%Y%m%d_%H%M%S')}"
    )
    log_path, video_path = out / f"{stem}.jsonl", out / f"{stem}_overlay.mp4"
    # An earlier overlay is made again, or it would contradict the new lines.
    with_overlay = with_overlay or bool(inspect_result(video_path, source).digest)
    files = {"log": log_path, "overlay": video_path} if with_overlay else {"log": log_path}
    for path in files.values():
        check_replaceable(path, source)
    seen = dropped = 0
    with ExitStack() as stack:
        results = stack.enter_context(closing(_described(predictor, frames, finder)))
        # A wrong zone or model shows at the first frame, and must not cost the earlier results.
        first = list(islice(results, 1 if source else 0))
        keep = _is_finished(log_path)
        paths = {kind: stack.enter_context(_writing(p, source, keep)) for kind, p in files.items()}
        write, video, status = stack.enter_context(_log(paths["log"])), None, "failed"
        fault: dict[str, str] = {}
        stack.callback(
            lambda: write({"status": status, "frames": seen, "dropped": dropped} | fault)
        )
        if with_overlay:
            video = stack.enter_context(
                closing(OverlayVideo(paths["overlay"], frames, predictor.palette, finder))
            )
        try:
            for frame, mask, found in chain(first, results):
                if frame.pixels is None:
                    write({"status": "no_signal", "time": frame.time})
                else:
                    line = {"status": "ok", "frame": frame.number, "time": frame.time}
                    errors = {"errors": frame.errors} if frame.errors else {}
                    write(line | {"dropped": frame.dropped} | errors | found)
                    seen, dropped = seen + 1, dropped + frame.dropped
                    if video is not None:
                        video.add(frame.pixels, frame.time, mask, found)
                if not on_frame(frame):
                    status = "stopped"
                    break
            else:
                if isinstance(frames, FileFrames):
                    frames.check_whole(seen)
                status = "end"
        except InputError as error:
            fault["error"] = str(error).replace(frames.name, source.name if source else frames.name)
            raise
        except KeyboardInterrupt:
            status = "stopped"
            if source is not None:  # for a camera it is the usual way to finish
                raise
    return Summary(files, seen, dropped)
