"""The newest frame of a camera or a stream."""

import re
import threading
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

import cv2

from ...utils.errors import InputError
from .frames import USUAL_RATE, Frame

_CAMERA = re.compile(r"(?:camera:|/dev/video)(\d+)")
_STREAM = re.compile(r"(rtsps?|rtmp|https?|udp|tcp)://.+")
_OPEN_MILLISECONDS, _READ_MILLISECONDS, _RETRY_SECONDS = 10_000, 5_000, 0.5


def is_live(source: str) -> bool:
    return bool(_CAMERA.fullmatch(source) or _STREAM.fullmatch(source))


class LiveFrames:
    """Yields a live source's newest frame, or an empty one after `patience` seconds of silence."""

    promised, pixel_shape = 0, None

    def __init__(self, source: str, patience: float) -> None:
        camera = _CAMERA.fullmatch(source)
        # Without the user name, password and query, which the results must not pass on.
        self.name = f"camera{camera[1]}" if camera else urlsplit(source).hostname or "stream"
        self.source, self.patience = int(camera[1]) if camera else source, patience
        self.capture = self._open()
        if not self.capture.isOpened():
            raise InputError(f"The live source {self.name} can't be opened.")
        self.rate = self.capture.get(cv2.CAP_PROP_FPS) or USUAL_RATE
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
