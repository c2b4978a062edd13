"""Writes a video of the frames, tinted by class, that a browser plays."""

from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...io.drawing import Palette, overlay
from ...io.images import EIGHT_BIT, LoadedImage
from ...utils.errors import InputError
from .frames import FileFrames
from .live import LiveFrames
from .objects import ObjectFinder

_ZONE_COLOUR, _ALARM_COLOUR = (255, 255, 0), (255, 0, 0)
_TICK = Fraction(1, 90_000)


class OverlayVideo:
    """H.264 in MP4. Each frame is drawn and encoded while the network works on the next."""

    def __init__(
        self, path: Path, frames: FileFrames | LiveFrames, palette: Palette, finder: ObjectFinder
    ) -> None:
        self.path, self.frames, self.palette, self.finder = path, frames, palette, finder
        self.pool = ThreadPoolExecutor(1)
        self.pending: Future[None] | None = None
        self.container: Any = None

    def add(
        self, pixels: np.ndarray, seconds: float, mask: np.ndarray, found: dict[str, Any]
    ) -> None:
        self._wait()
        self.pending = self.pool.submit(self._write, pixels, seconds, mask, found)

    def _wait(self) -> None:
        import av

        try:
            if self.pending is not None:
                self.pending.result()
        except av.FFmpegError as error:
            raise InputError(f"{self.path} could not be written: {error.strerror}.") from None

    def _start(self, height: int, width: int, seconds: float) -> None:
        import av

        options = {"movflags": "faststart"}
        self.container = av.open(f"file:{self.path.absolute()}", "w", "mp4", options)
        rate = Fraction(self.frames.rate).limit_denominator(1001)
        self.stream = self.container.add_stream("libx264", rate, {"preset": "ultrafast"})
        encoder = self.stream.codec_context
        # Browsers take colour at half the resolution only, which needs even sides.
        encoder.pix_fmt, encoder.time_base = "yuv420p", _TICK
        encoder.height, encoder.width = height + height % 2, width + width % 2
        if self.frames.pixel_shape:
            encoder.sample_aspect_ratio = self.frames.pixel_shape
        self.began, self.last_tick = seconds, -1

    def _write(
        self, pixels: np.ndarray, seconds: float, mask: np.ndarray, found: dict[str, Any]
    ) -> None:
        import av

        shown = overlay(LoadedImage(pixels, EIGHT_BIT), mask, self.palette)
        cv2.polylines(shown, self.finder.outlines(), True, _ZONE_COLOUR, 2)
        for box in (each["box"] for each in found["objects"] if each["zones"]):
            cv2.rectangle(shown, box[:2], box[2:], _ALARM_COLOUR, 2)
        if self.container is None:
            self._start(len(shown), shown.shape[1], seconds)
        frame = av.VideoFrame.from_ndarray(shown, "rgb24")
        self.last_tick = max(round((seconds - self.began) / _TICK), self.last_tick + 1)
        frame.pts, frame.time_base = self.last_tick, _TICK
        self.container.mux(self.stream.encode(frame))

    def _finish(self) -> None:
        with self.container:
            self.container.mux(self.stream.encode(None))

    def close(self) -> None:
        with self.pool:
            self._wait()
            if self.container is not None:
                self.pending = self.pool.submit(self._finish)
                self._wait()
