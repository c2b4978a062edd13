"""Runs a model on a video: a JSON line for each frame, and an overlay video if asked."""

import json
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...inference.predictor import Predictor
from ...io.drawing import Palette, overlay
from ...io.images import LoadedImage
from ...io.provenance import check_replaceable, inspect_result, writing_in_place, writing_result
from ...utils.errors import InputError
from .frames import FileFrames, Frame, LiveFrames
from .objects import ObjectFinder

_ZONE_COLOUR, _ALARM_COLOUR = (0, 255, 255), (0, 0, 255)  # BGR


class Summary(NamedTuple):
    files: dict[str, Path]
    frames: int
    dropped: int


class _OverlayVideo:
    """Draws and encodes each frame while the network works on the next."""

    def __init__(self, path: Path, rate: float, palette: Palette, finder: ObjectFinder) -> None:
        self.path, self.rate, self.palette, self.finder = path, rate, palette, finder
        self.pool, self.written = ThreadPoolExecutor(1), 0
        self.pending: Future[None] | None = None
        self.writer: Any = None

    def add(self, pixels: np.ndarray, mask: np.ndarray, found: dict[str, Any]) -> None:
        if self.pending is not None:
            self.pending.result()
        self.pending = self.pool.submit(self._write, pixels, mask, found)

    def _write(self, pixels: np.ndarray, mask: np.ndarray, found: dict[str, Any]) -> None:
        shown = cv2.cvtColor(
            overlay(LoadedImage(pixels, "8-bit"), mask, self.palette), cv2.COLOR_RGB2BGR
        )
        cv2.polylines(shown, self.finder.outlines(), True, _ZONE_COLOUR, 2)
        for box in (each["box"] for each in found["objects"] if each["zones"]):
            cv2.rectangle(shown, box[:2], box[2:], _ALARM_COLOUR, 2)
        if self.writer is None:
            self.size, codec = shown.shape[1::-1], cv2.VideoWriter.fourcc(*"mp4v")
            self.writer = cv2.VideoWriter(str(self.path.absolute()), codec, self.rate, self.size)
        self.writer.write(cv2.resize(shown, self.size))
        self.written += 1

    def close(self) -> None:
        self.pool.shutdown()
        if self.pending is not None:
            self.pending.result()
            self.writer.release()
            # OpenCV reports no failure to write.
            if (
                cv2.VideoCapture(str(self.path.absolute())).get(cv2.CAP_PROP_FRAME_COUNT)
                != self.written
            ):
                raise InputError(f"{self.path} could not be written in full. Is the disk full?")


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
    if not keep_earlier:
        with writing_in_place(path, source):
            yield path
        return
    with writing_result(path, source) as partial:
        named = partial.with_name(partial.name + path.suffix)  # OpenCV goes by the suffix
        try:
            yield named
            named.replace(partial)
        finally:
            named.unlink(missing_ok=True)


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
    last_time = 0.0
    with ExitStack() as stack:
        results = stack.enter_context(closing(_described(predictor, frames, finder)))
        # A wrong zone or model shows at the first frame, and must not cost the earlier results.
        first = list(islice(results, 1 if source else 0))
        keep = _is_finished(log_path)
        paths = {kind: stack.enter_context(_writing(p, source, keep)) for kind, p in files.items()}
        write, video, status = stack.enter_context(_log(paths["log"])), None, "failed"
        stack.callback(lambda: write({"status": status, "frames": seen, "dropped": dropped}))
        if with_overlay:
            video = stack.enter_context(
                closing(_OverlayVideo(paths["overlay"], frames.rate, predictor.palette, finder))
            )
        try:
            for frame, mask, found in chain(first, results):
                if frame.pixels is None:
                    write({"status": "no_signal", "time": frame.time})
                else:
                    line = {"status": "ok", "frame": frame.number, "time": frame.time}
                    write(line | {"dropped": frame.dropped} | found)
                    seen, dropped, last_time = seen + 1, dropped + frame.dropped, frame.time
                    if video is not None:
                        video.add(frame.pixels, mask, found)
                if not on_frame(frame):
                    status = "stopped"
                    break
            else:
                if isinstance(frames, FileFrames):
                    frames.check_whole(seen, dropped, last_time)
                status = "end"
        except KeyboardInterrupt:
            status = "stopped"
            if source is not None:  # for a camera it is the usual way to finish
                raise
    return Summary(files, seen, dropped)
