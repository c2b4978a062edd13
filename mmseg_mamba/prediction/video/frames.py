"""The frames of a video file, decoded while the network runs."""

import glob
import queue
import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...io.image_files import IMAGE_SUFFIXES
from ...utils.errors import InputError

USUAL_RATE = 25.0

# By which a glob, or a file that can't be opened, is known to be video.
_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts",
    ".wmv", ".flv", ".3gp", ".ogv", ".mxf", ".h264", ".h265", ".hevc", ".mjpeg", ".dav", ".asf",
)  # fmt: skip
_STILL_FORMATS = re.compile(r"image2|.*_pipe|tty|ico|fits")
_CUT_OFF = re.compile(r"(?i)partial file|ended prematurely|truncat")
_QUEUED_FRAMES = 8


class Frame(NamedTuple):
    number: int  # in the source, from 0
    time: float  # seconds into a file; for a live source, Unix time
    pixels: np.ndarray | None  # RGB; None when a live source has gone silent
    dropped: int = 0  # since the frame before
    errors: tuple[str, ...] = ()  # the decoder's, since the frame before


def _open(path: Path) -> Any:
    """A playlist may name other files, but no addresses."""
    import av

    return av.open(f"file:{path.absolute()}", options={"protocol_whitelist": "file"})


def is_video_file(source: str) -> bool:
    path = Path(source)
    if path.is_dir() or source.lower().endswith(IMAGE_SUFFIXES):
        return False
    if source.lower().endswith(_SUFFIXES) or (glob.has_magic(source) and not path.exists()):
        return source.lower().endswith(_SUFFIXES)
    import av

    try:
        with _open(path) as container:
            return bool(container.streams.video) and not _STILL_FORMATS.fullmatch(
                container.format.name
            )
    except (av.FFmpegError, UnicodeError):
        return False


def _lacks_its_end(path: Path) -> bool:
    """Whether an AVI's parts claim more bytes than it has. FFmpeg just stops, as at a true end."""
    end, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while (head := file.read(8))[:4] == b"RIFF":
            length = int.from_bytes(head[4:], "little")
            if length == 2**32 - 1:  # it was written as a stream
                return False
            end += 8 + length
            file.seek(end := end + end % 2)
    return end > size + 1


class FileFrames:
    """Yields every frame of a video file that can be decoded, upright and with its own time."""

    def __init__(self, path: Path) -> None:
        import av

        self.path, self.name = path, str(path)
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        try:
            self.container = _open(path)
        except (av.FFmpegError, UnicodeError) as error:
            reason = getattr(error, "strerror", "its name or tags are not UTF-8")
            raise InputError(f"{path} can't be read as a video: {reason}.") from None
        self.stream = self.container.streams.best("video")
        if self.stream is None or self.stream.codec_context is None:
            raise InputError(
                f"{path} can't be read as a video: it has no pictures that can be decoded."
            )
        # One thread, so that its errors are logged on the thread that listens.
        self.stream.codec_context.thread_count = 1
        self.rate = float(self.stream.guessed_rate or USUAL_RATE)
        self.promised = self.stream.frames or round(
            (self.container.duration or 0) / 1e6 * self.rate
        )
        self.errors: list[str] = []  # from the first frame on
        self.ends_in_error, self.format = False, self.container.format.name
        self.pixel_shape = self.stream.sample_aspect_ratio

    def check_whole(self, seen: int) -> None:
        """Once all frames have been taken."""
        is_cut = (
            self.ends_in_error
            or _lacks_its_end(self.path)
            or (self.format == "mxf" and seen < self.promised - 1 and not self.errors)
            or any(map(_CUT_OFF.search, self.errors))
        )
        cause = f": {self.errors[-1 if is_cut else 0]}" if self.errors else ""
        if is_cut or not seen:
            raise InputError(f"{self.name} is cut off after {seen} frames{cause}.")
        if self.errors:
            raise InputError(f"{self.name} is damaged{cause}. Its log has each frame's errors.")

    def _decoded(self, errors: list[str]) -> Iterator[Any]:
        """Each frame, or None for one that is lost. Adds to `errors` what is said on the way."""
        import av

        level, slots = av.logging.get_level(), deque[int]()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        with av.logging.Capture() as said, ExitStack() as stack:
            stack.callback(av.logging.set_level, level)

            def note(*more: str) -> None:
                errors.extend([*(message.strip() for _, _, message in said), *more])
                said.clear()

            try:
                for packet in self.container.demux(self.stream):
                    try:
                        frames = packet.decode()
                    except av.FFmpegError as error:
                        frames = [None]
                        note(str(error.strerror))
                    note(*["a packet is incomplete"] * packet.is_corrupt)
                    self.ends_in_error = packet.is_corrupt if packet.size else self.ends_in_error
                    # An AVI stores no times, only places, which its frames take in the order shown.
                    slots += [packet.dts] * (self.format == "avi" and packet.size > 0)
                    for frame in frames:
                        place = slots.popleft() if slots else None
                        if frame is not None and place is not None:
                            frame.pts = place
                        yield frame
            except av.FFmpegError as error:
                note(str(error.strerror))
                self.ends_in_error = True
                yield from self.stream.decode(None)

    def _frames(self) -> Iterator[Frame]:
        errors: list[str] = []
        number = dropped = 0
        start = 0 if self.format == "avi" else (self.stream.start_time or 0) * self.stream.time_base
        with self.container:
            for frame in self._decoded(errors):
                if frame is None:
                    # A recording may begin between two key frames, which is no damage.
                    dropped += number > 0
                    continue
                number += dropped
                seconds = (
                    number / self.rate
                    if frame.pts is None
                    else float(frame.pts * self.stream.time_base - start)
                )
                pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                self.errors += errors if number else []
                yield Frame(number, seconds, np.ascontiguousarray(pixels), dropped, tuple(errors))
                number, dropped = number + 1, 0
                errors.clear()
        self.errors += errors

    def __iter__(self) -> Iterator[Frame]:
        frames: queue.Queue[Frame | Exception | None] = queue.Queue(_QUEUED_FRAMES)
        stopped = threading.Event()

        def decode() -> None:
            try:
                with closing(self._frames()) as decoded:  # type: ignore[type-var]
                    for frame in decoded:
                        frames.put(frame)
                        if stopped.is_set():
                            break
                frames.put(None)
            except Exception as error:  # or the reader would wait for ever
                frames.put(InputError(f"{self.name} can't be decoded: {error}"))

        decoder = threading.Thread(target=decode, daemon=True)
        decoder.start()
        try:
            while (frame := frames.get()) is not None:
                if isinstance(frame, Exception):
                    raise frame
                yield frame
        finally:
            stopped.set()
            while decoder.is_alive():  # it may be waiting for room
                with frames.mutex:
                    frames.queue.clear()
                    frames.not_full.notify()
                decoder.join(0.01)
