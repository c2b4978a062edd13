"""Frames from a video file or a live source, decoded while the network runs."""

import queue
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import cv2
import numpy as np

from ...utils.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv")

_CAMERA = re.compile(r"(?:camera:|/dev/video)(\d+)")
_STREAM = re.compile(r"(rtsps?|rtmp|https?|udp|tcp)://.+")
_USUAL_RATE = 25.0
_QUEUED_FRAMES = 8
_READS_PAST_A_FAILURE = 500  # OpenCV tells a damaged frame from the end in no other way
_ESTIMATE_SECONDS = 2.0
_OPEN_MILLISECONDS, _READ_MILLISECONDS, _RETRY_SECONDS = 10_000, 5_000, 0.5


class Frame(NamedTuple):
    number: int  # in the source, from 0
    time: float  # seconds into a file; for a live source, Unix time
    pixels: np.ndarray | None  # RGB; None when a live source has gone silent
    dropped: int = 0  # since the frame before


def is_live(source: str) -> bool:
    return bool(_CAMERA.fullmatch(source) or _STREAM.fullmatch(source))


def is_video(source: str) -> bool:
    return is_live(source) or (
        source.lower().endswith(VIDEO_SUFFIXES) and not Path(source).is_dir()
    )


class FileFrames:
    """Yields every frame of a video file, in order."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        self.capture = cv2.VideoCapture(str(path.absolute()))
        if not self.capture.isOpened():
            raise InputError(f"{path} can't be read as a video.")
        self.rate = self.capture.get(cv2.CAP_PROP_FPS) or _USUAL_RATE
        self.promised = max(int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def check_whole(self, seen: int, dropped: int, last_time: float) -> None:
        if dropped:
            raise InputError(f"{self.name} is damaged: {dropped} or more frames can't be decoded.")
        # Only AVI's count is exact. Others are a duration, or include frames that are edited out.
        is_exact = self.name.lower().endswith(".avi")
        ends_early = last_time + _ESTIMATE_SECONDS < (self.promised - 1) / self.rate
        if not seen or (seen < self.promised and (is_exact or ends_early)):
            raise InputError(f"{self.name} is cut off: {seen} of {self.promised} frames.")

    def __iter__(self) -> Iterator[Frame]:
        frames: queue.Queue[Frame | Exception | None] = queue.Queue(_QUEUED_FRAMES)
        stopped = threading.Event()

        def decode() -> None:
            try:
                number = failed = 0
                while not stopped.is_set() and failed < _READS_PAST_A_FAILURE:
                    decoded, pixels = self.capture.read()
                    if decoded:
                        seconds = self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
                        frames.put(Frame(number, seconds, pixels, failed))
                    number, failed = number + 1, 0 if decoded else failed + 1
                frames.put(None)
            except cv2.error as error:
                frames.put(InputError(f"{self.name} can't be decoded: {error}"))
            finally:
                self.capture.release()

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


class LiveFrames:
    """Yields a live source's newest frame, or an empty one after `patience` seconds of silence."""

    promised = 0

    def __init__(self, source: str, patience: float) -> None:
        camera = _CAMERA.fullmatch(source)
        # Without the user name, password and query, which the results must not pass on.
        self.name = f"camera{camera[1]}" if camera else urlsplit(source).hostname or "stream"
        self.source, self.patience = int(camera[1]) if camera else source, patience
        self.capture = self._open()
        if not self.capture.isOpened():
            raise InputError(f"The live source {self.name} can't be opened.")
        self.rate = self.capture.get(cv2.CAP_PROP_FPS) or _USUAL_RATE
        self.newest: Frame | None = None
        self.arrived, self.stopped = threading.Condition(), threading.Event()

    def _open(self) -> cv2.VideoCapture:
        if isinstance(self.source, int):
            return cv2.VideoCapture(self.source)
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _OPEN_MILLISECONDS]
        limits += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, _READ_MILLISECONDS]
        return cv2.VideoCapture(self.source, cv2.CAP_FFMPEG, limits)

    def _receive(self) -> None:
        number = 0
        while not self.stopped.is_set():
            received, pixels = self.capture.read()
            if received:
                with self.arrived:
                    self.newest, number = Frame(number, time.time(), pixels), number + 1
                    self.arrived.notify()
            elif not self.stopped.wait(_RETRY_SECONDS):
                self.capture.release()
                self.capture = self._open()
        self.capture.release()

    def __iter__(self) -> Iterator[Frame]:
        receiver = threading.Thread(target=self._receive, daemon=True)
        receiver.start()
        last = -1
        try:
            while True:
                with self.arrived:
                    self.arrived.wait_for(lambda: self.newest is not None, self.patience)
                    frame, self.newest = self.newest, None
                if frame is None:
                    yield Frame(last, time.time(), None)
                    continue
                pixels = cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2RGB)
                yield frame._replace(pixels=pixels, dropped=frame.number - last - 1)
                last = frame.number
        finally:
            self.stopped.set()
            receiver.join(1)  # a stalled read may never return
