import json
import queue
import struct
from fractions import Fraction

import cv2
import numpy as np
import pytest

from mmseg_mamba import InputError, Predictor
from mmseg_mamba.prediction.video import live
from mmseg_mamba.prediction.video.frames import FileFrames, is_video_file
from mmseg_mamba.prediction.video.live import LiveFrames
from mmseg_mamba.prediction.video.objects import ObjectFinder
from mmseg_mamba.prediction.video.run import segment_video

from ..helpers import refusal, run, visible_files
from ..scenes import photo_of, water_of

av = pytest.importorskip("av")


def picture(step):
    """BGR, 96x128, with a 32x32 pond that moves right by 8 a step."""
    return photo_of(water_of([(8 * step, 32, 8 * step + 32, 64)], (96, 128)))[..., ::-1].copy()


def make_video(path, count=12):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, (128, 96))
    for step in range(count):
        writer.write(picture(step % 12))
    writer.release()
    return path


def encode(path, codec, tenths=range(30), rotation=0, **options):
    """A frame at each of these tenths of a second."""
    with av.open(str(path), "w", **options) as container:
        stream = container.add_stream(codec, 10 if codec != "mpeg2video" else 30)
        stream.width, stream.height = 128, 96
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for step in tenths:
            frame = av.VideoFrame.from_ndarray(picture(step % 12), "bgr24")
            frame.pts, frame.time_base = step, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_through(path):
    frames = list(source := FileFrames(path))
    source.check_whole(len(frames))
    return frames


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
    monkeypatch.setattr(live, "_RETRY_SECONDS", 0)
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


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.avi", "mjpeg", {}),
        ("a.mp4", "libx264", {"options": {"movflags": "faststart"}}),
        ("b.avi", "libx264", {}),
        ("a.mkv", "libx264", {}),
        ("a.webm", "libvpx", {}),
        ("a.flv", "libx264", {}),
    ],
)
def test_frames_have_their_true_times_and_a_cut_near_the_end_shows(name, codec, options, tmp_path):
    # An AVI has empty chunks in the gap, but no place for one among reordered frames.
    tenths = [*range(8), *range(8 if name == "b.avi" else 11, 30)]
    path = encode(tmp_path / name, codec, tenths, **options)
    assert [10 * frame.time for frame in read_through(path)] == pytest.approx(tenths)
    with av.open(str(path)) as container:
        last = [packet for packet in container.demux() if packet.size][-1]
    path.write_bytes(path.read_bytes()[: last.pos + last.size - 1])
    with pytest.raises(InputError, match="cut off"):
        read_through(path)


def test_an_mxf_is_held_to_its_stated_length(tmp_path):
    with av.open(str(path := encode(tmp_path / "a.mxf", "mpeg2video"))) as container:
        middle = list(container.demux())[15].pos
    assert len(read_through(path)) == 30
    path.write_bytes(path.read_bytes()[:middle])
    with pytest.raises(InputError, match="cut off"):
        read_through(path)


def test_an_mp4_that_was_trimmed_by_its_edit_list_is_whole(tmp_path):
    data = bytearray((path := encode(tmp_path / "a.mp4", "mpeg4")).read_bytes())
    movie, track = (
        struct.unpack_from(">I", data, data.rindex(box) + 16)[0] for box in (b"mvhd", b"mdhd")
    )
    struct.pack_into(">Ii", data, data.rindex(b"elst") + 12, movie, 2 * track)
    path.write_bytes(data)
    assert [10 * frame.time for frame in read_through(path)] == pytest.approx(list(range(10)))


def test_any_container_is_video_and_a_phones_is_turned_upright(tmp_path):
    assert is_video_file(str(encode(tmp_path / "a.rec", "mpeg2video", format="mpegts")))
    assert read_through(tmp_path / "a.rec")[0].time == 0
    (tmp_path / "notes.txt").write_text("words " * 999)
    assert not is_video_file(str(tmp_path / "notes.txt"))
    turned = read_through(encode(tmp_path / "a.mov", "libx264", range(2), rotation=-90))[0].pixels
    assert np.abs(turned - np.rot90(picture(0)[..., ::-1], -1).astype(int)).mean() < 8


def test_the_overlay_is_what_browsers_play_and_keeps_the_times(per_pixel, tmp_path):
    video = encode(tmp_path / "a.mkv", "libx264", [0, 1, 5, 6])
    assert run("predict", per_pixel, video, "--out", tmp_path, "--overlay") == 0
    with av.open(str(path := tmp_path / "a_overlay.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert [frame.time for frame in read_through(path)] == pytest.approx([0, 0.1, 0.5, 0.6])


def test_a_zone_on_open_water_is_clear():
    mask, zones = np.ones((20, 20), np.uint8), {"ahead": [(5, 5), (10, 5), (10, 10)]}
    finder = ObjectFinder(["obstacle", "water", "sky"], zones=zones)
    assert finder.describe(mask)["zones"] == {"ahead": []}
    mask[6, 9] = 0
    assert finder.describe(mask)["zones"] == {"ahead": [0]}
    assert ObjectFinder(["sea_water", "Water surface", "water_bottle"]).objects == ["water_bottle"]
    for classes in ["class_0", "class_1"], ["background", "foreground"], ["cat", "dog"]:
        with pytest.raises(InputError, match="--objects"):
            ObjectFinder(classes, zones=zones)


def test_frames_after_a_damaged_one_are_still_run_and_its_error_is_logged(per_pixel, tmp_path):
    data = bytearray((path := encode(tmp_path / "a.avi", "mjpeg", range(4))).read_bytes())
    with av.open(str(path)) as container:
        second = list(container.demux())[1]
    data[second.pos : second.pos + second.size] = bytes(second.size)
    path.write_bytes(data)
    assert run("predict", per_pixel, path, "--out", tmp_path) == 1
    *lines, last = lines_of(tmp_path / "a.jsonl")
    assert [(line["frame"], line["dropped"]) for line in lines] == [(0, 0), (2, 1), (3, 0)]
    assert ["errors" in line for line in lines] == [False, True, False]
    assert last["status"] == "failed" and "a.avi is damaged" in last["error"]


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
