"""`predict` on a video, beside the network alone on the same frames. Give a model and a picture."""

import argparse
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
from measure import hardware, print_table

import mmseg_mamba


def write_pan(path: Path, picture: Path, size: tuple[int, int], count: int) -> np.ndarray:
    """An H.264 file of the picture sliding by. Returns its first frame."""
    pixels = cv2.cvtColor(cv2.resize(cv2.imread(str(picture)), size[::-1]), cv2.COLOR_BGR2RGB)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = size
        for step in range(count):
            frame = av.VideoFrame.from_ndarray(np.roll(pixels, 3 * step, 1), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return pixels


def row(model: Path, picture: Path, size: tuple[int, int], count: int) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        frame = write_pan(video := Path(scratch, "a.mp4"), picture, size, count)
        predictor = mmseg_mamba.Predictor(model)
        for frames in 20, count:
            start = time.perf_counter()
            for _ in range(frames):
                predictor(frame)
        rates = [count / (time.perf_counter() - start)]
        for overlay in False, True:
            (result,) = mmseg_mamba.predict(model, video, out=scratch, overlay=overlay).results
            rates.append(count / result.video["seconds"])
    return [f"{size[1]}x{size[0]}", *(f"{rate:.0f}" for rate in rates)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--frames", type=int, default=600)
    given = parser.parse_args()
    sizes = (360, 640), (720, 1280), (1080, 1920)
    print_table(
        hardware("cpu"),
        ["Size", "`Predictor` alone, FPS", "`predict`", "With `--overlay`"],
        (row(given.model, given.picture, size, given.frames) for size in sizes),
    )


if __name__ == "__main__":
    main()
