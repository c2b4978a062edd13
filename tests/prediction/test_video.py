import json
import queue

import cv2
import numpy as np
import pytest

from mmseg_mamba import InputError, Predictor
from mmseg_mamba.prediction.video import frames as frames_module
from mmseg_mamba.prediction.video.frames import FileFrames, LiveFrames
from mmseg_mamba.prediction.video.objects import ObjectFinder
from mmseg_mamba.prediction.video.run import segment_video

from ..helpers import refusal, run, visible_files
from ..scenes import photo_of, water_of


def picture(step):
    """BGR, 96x128, with a 32x32 pond that moves right by 8 a step."""
    return photo_of(water_of([(8 * step, 32, 8 * step + 32, 64)], (96, 128)))[..., ::-1].copy()


def make_video(path, count=12):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, (128, 96))
    for step in range(count):
        writer.write(picture(step % 12))
    writer.release()
    return path


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Camera:
    """Stands in for a live source: each read waits for what the test feeds it."""

    def __init__(self):
        self.feed, self.opened = queue.Queue(), 0

    def __call__(self, *arguments):
        self.opened += 1
        self.has_read = False
        return self

    def read(self):
        if self.has_read:
            self.feed.task_done()  # it has been handed on
        pixels, self.has_read = self.feed.get(), True
        if pixels is None:
            self.feed.task_done()
        return pixels is not None, pixels

    def send(self, *pictures):
        for pixels in pictures:
            self.feed.put(pixels)
        self.feed.join()

    def isOpened(self):
        return True

    def get(self, setting):
        return 0

    def release(self):
        pass


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", fake := Camera())
    monkeypatch.setattr(frames_module, "_RETRY_SECONDS", 0)
    yield fake
    fake.feed.put(None)


def test_a_file_gives_a_line_for_every_frame_and_an_overlay(per_pixel, tmp_path):
    words = ["predict", per_pixel, make_video(tmp_path / "a.avi", 36), "--out", tmp_path / "out"]
    for _ in range(2):
        assert (
            run(
                *words, "--overlay", "--objects", "water", "--zone", "ahead=96,0,127,0,127,95,96,95"
            )
            == 0
        )
    *lines, last = lines_of(tmp_path / "out/a.jsonl")
    assert last == {"status": "end", "frames": 36, "dropped": 0}
    assert [line["time"] for line in lines] == pytest.approx([step / 10 for step in range(36)])
    assert [line["zones"]["ahead"] for line in lines[:12]] == [[]] * 9 + [[0]] * 3
    assert lines[1]["areas"] == {"land": 96 * 128 - 1024, "water": 1024}
    assert lines[1]["objects"] == [
        {"class": "water", "box": [8, 32, 40, 64], "pixels": 1024, "zones": []}
    ]
    assert len(list(FileFrames(tmp_path / "out/a_overlay.mp4"))) == 36


def test_an_earlier_overlay_does_not_outlive_its_video(per_pixel, tmp_path):
    for frames, options in (6, ["--overlay"]), (9, []):
        video = make_video(tmp_path / "a.avi", frames)
        assert run("predict", per_pixel, video, "--out", tmp_path / "out", *options) == 0
        assert len(list(FileFrames(tmp_path / "out/a_overlay.mp4"))) == frames


def test_each_line_is_on_disk_before_the_next_frame(per_pixel, tmp_path):
    counts, frames = [], FileFrames(make_video(tmp_path / "a.avi", 30))

    def on_frame(frame):
        counts.append(len(lines_of(tmp_path / "a.jsonl")))
        return frame.number < 2

    segment_video(
        Predictor(per_pixel), frames, ObjectFinder(["land", "water"]), tmp_path, False, on_frame
    )
    assert counts == [1, 2, 3] and lines_of(tmp_path / "a.jsonl")[-1]["status"] == "stopped"


def test_a_cut_off_file_does_not_read_as_finished(per_pixel, tmp_path, capsys):
    path = make_video(tmp_path / "a.avi")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "a.avi is cut off" in refusal(capsys, "predict", per_pixel, path, "--out", tmp_path)
    assert lines_of(tmp_path / "a.jsonl")[-1]["status"] == "failed"


def test_a_live_source_gives_its_newest_frame_counts_drops_and_reports_silence(camera):
    frames = iter(LiveFrames("camera:0", patience=0.01))
    assert next(frames).pixels is None
    camera.send(*map(picture, range(4)))
    frame = next(frames)
    assert (frame.number, frame.dropped) == (3, 3) and np.array_equal(
        frame.pixels[..., ::-1], picture(3)
    )
    assert next(frames).pixels is None and next(frames).pixels is None
    camera.send(None, picture(4))
    assert next(frames)[::3] == (4, 0) and camera.opened == 2


def test_a_stalled_stream_logs_no_signal_and_never_its_password(
    per_pixel, camera, tmp_path, capsys
):
    url = "rtsp://admin:secret@127.0.0.1/live?token=secret"
    assert (
        run("predict", per_pixel, url, "--out", tmp_path, "--patience", 0.02, "--duration", 0.1)
        == 0
    )
    (log,) = tmp_path.glob("127.0.0.1_*.jsonl")
    *lines, last = lines_of(log)
    assert {line["status"] for line in lines} == {"no_signal"} and last["status"] == "stopped"
    assert "zones" not in lines[0] and "secret" not in f"{log} {capsys.readouterr()}"


def test_touching_is_by_pixels_not_by_boxes():
    mask = np.zeros((20, 20), np.uint8)
    mask[:, 0] = mask[-1] = 1  # an L around the zone
    mask[10, 10] = 2
    watch = ObjectFinder(
        ["background", "wall", "person"], zones={"track": [(5, 5), (10, 5), (10, 10)]}
    )
    assert watch.describe(mask)["zones"] == {"track": [1]}
    with pytest.raises(InputError, match="changed size"):
        watch.describe(mask[1:])


def test_mistakes(per_pixel, tmp_path, capsys):
    words = ["predict", per_pixel, "--out", tmp_path / "out", make_video(tmp_path / "a.avi", 2)]
    (tmp_path / "b.mp4").write_text("not a video")
    for cause, more in {
        "outside the 128x96 frame": ["--zone", "200,0,300,0,300,50"],
        "three or more": ["--zone", "1,2,3,4"],
        "in pixels": ["--zone", "0,0,0.5,0,0.5,1"],
        "['person']": ["--objects", "person"],
        "b.mp4 can't be read": [tmp_path / "b.mp4"],
        "command of its own": ["--polygons"],
    }.items():
        assert cause in refusal(capsys, *words, *more)


def test_a_single_missing_frame_is_noticed_but_not_an_estimated_length(tmp_path):
    with pytest.raises(InputError, match="11 of 12"):
        FileFrames(make_video(tmp_path / "a.avi")).check_whole(11, 0, 1.0)
    estimated = FileFrames(make_video(tmp_path / "a.mkv", 40))
    estimated.check_whole(25, 0, 3.5)
    with pytest.raises(InputError, match="cut off"):
        estimated.check_whole(10, 0, 0.9)


def test_frames_after_a_damaged_one_are_still_run(per_pixel, tmp_path):
    frames, capture = FileFrames(make_video(tmp_path / "a.avi", 4)), Camera()
    reads = iter([picture(0), None, picture(2), picture(3)])
    capture.read = lambda: ((pixels := next(reads, None)) is not None, pixels)
    frames.capture, predictor = capture, Predictor(per_pixel)
    with pytest.raises(InputError, match="is damaged"):
        segment_video(predictor, frames, ObjectFinder(predictor.classes, [], {}, 0), tmp_path)
    *lines, last = lines_of(tmp_path / "a.jsonl")
    assert [(line["frame"], line["dropped"]) for line in lines] == [(0, 0), (2, 1), (3, 0)]
    assert last == {"status": "failed", "frames": 3, "dropped": 1}


def test_a_mistyped_rerun_keeps_the_finished_log(per_pixel, tmp_path, capsys):
    words = ["predict", per_pixel, "--out", tmp_path, make_video(tmp_path / "a.avi", 2)]
    assert run(*words) == 0
    for cause, more in {
        "outside": ["--zone", "200,0,300,0,300,50"],
        "name of its own": ["--zone", "zone2=0,0,9,0,9,9", "--zone", "0,0,20,0,20,20"],
        "for live sources": ["--duration", 1],
    }.items():
        assert cause in refusal(capsys, *words, *more)
    assert [line["status"] for line in lines_of(tmp_path / "a.jsonl")] == ["ok", "ok", "end"]


def test_a_glob_mirrors_subfolders_and_passes_over_earlier_overlays(per_pixel, tmp_path, capsys):
    for day in "monday", "tuesday":
        (tmp_path / day).mkdir()
        make_video(tmp_path / "a.avi", 2).rename(tmp_path / day / "a.mp4")
    words = ["predict", per_pixel, "--overlay", "--out", tmp_path / "out"]
    for _ in range(2):
        assert run(*words, tmp_path / "**/*.mp4") == 0
    assert visible_files(tmp_path / "out") == {
        f"{day}/a{end}" for day in ("monday", "tuesday") for end in (".jsonl", "_overlay.mp4")
    }
    assert "*.mov matches no videos" in refusal(capsys, *words, tmp_path / "*.mov")
    video = tmp_path / "monday/a.mp4"
    assert "--out takes a folder" in refusal(capsys, *words[:-1], video, video)
