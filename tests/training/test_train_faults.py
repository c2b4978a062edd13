"""Runs that are killed, run out of disk or memory, or meet a harmful checkpoint."""

import functools
import http.server
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.hooks import CheckpointHook

from mmseg_mamba.config.work_dir import locked
from mmseg_mamba.io.checkpoints import load_safely
from mmseg_mamba.model_file import read_checkpoint
from mmseg_mamba.models.losses import ClassDiceLoss

from ..faults import Call, assert_same_end, exact_config
from ..helpers import refusal, run

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and POSIX locks")


def state_of(work_dir):
    files = [*work_dir.glob("*.pth"), *work_dir.glob("last_checkpoint")]
    partials = [path.name for path in work_dir.glob(".*.partial")]
    return {path.name: path.stat().st_size for path in files}, bool(partials)


@pytest.fixture(scope="module")
def watched(trained, tmp_path_factory):
    """A finished run, and a copy of its work dir at each moment at which that changed.

    These are what a kill can leave. Its first validation precedes its first planned checkpoint.
    """
    root = tmp_path_factory.mktemp("watched")
    config = exact_config(root, trained.config, length=4, validation=2, saving=3)
    work_dir, moments, states = root / "run", [], []
    watched_calls = (open, os.open, os.replace, os.remove, os.unlink)

    def copy_if_changed(frame, event, function):
        if event == "c_return" and function in watched_calls and work_dir.exists():
            states.append(state_of(work_dir))
            if states[-1] not in states[:-1]:
                moments.append(shutil.copytree(work_dir, root / f"moment{len(moments)}"))

    words = ["train", config, "--data", trained.data, "--work-dir"]
    sys.setprofile(copy_if_changed)
    try:
        assert run(*words, work_dir) == 0
    finally:
        sys.setprofile(None)
    return SimpleNamespace(words=words, work_dir=work_dir, moments=moments)


@pytest.fixture
def stopped(watched, tmp_path):
    """A run that has two checkpoints, with one iteration to go, and the command that resumes it."""
    moment = next(at for at in watched.moments if len(list(at.glob("iter_[23].pth"))) == 2)
    work_dir = shutil.copytree(moment, tmp_path / "run")
    (work_dir / "last_checkpoint").write_text(str(work_dir / "iter_3.pth"))
    return SimpleNamespace(
        work_dir=work_dir, newest=work_dir / "iter_3.pth", words=[*watched.words, work_dir]
    )


def edit(path, change):
    checkpoint = load_safely(path)
    change(checkpoint)
    torch.save(checkpoint, path)


def kept(work_dir):
    return {path.name: path.read_bytes() for path in work_dir.glob("*.pth")}


def test_a_kill_at_any_moment_resumes_to_the_same_bits(watched, tmp_path):
    states = [state_of(moment)[0] for moment in watched.moments]
    assert {} in states and any(state.get("last_checkpoint") == 0 for state in states)
    for moment in watched.moments:
        work_dir = shutil.copytree(moment, tmp_path / moment.name)
        pointer = work_dir / "last_checkpoint"
        if pointer.exists():
            pointer.write_text(pointer.read_text().replace(str(watched.work_dir), str(work_dir)))
        assert run(*watched.words, work_dir, "--resume") == 0
        assert_same_end(work_dir, watched.work_dir)


def test_a_run_in_epochs_catches_up_on_its_last_validation(trained, tmp_path, capsys):
    config = tmp_path / "epochs.py"
    config.write_text(
        f"_base_ = {str(trained.config)!r}\n"
        "train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=1)\n"
        "train_dataloader = dict(sampler=dict(type='DefaultSampler'))\n"
        "param_scheduler = [dict(type='MultiStepLR', milestones=[1])]\n"
        "default_hooks = dict(checkpoint=dict(by_epoch=True, interval=1))\n"
    )
    words = ["train", config, "--data", trained.data, "--work-dir", tmp_path]
    assert run(*words) == 0
    expected = read_checkpoint(tmp_path / "model.pth")[0]
    (tmp_path / "model.pth").unlink()
    assert run(*words, "--resume") == 0
    found = read_checkpoint(tmp_path / "model.pth")[0]
    assert min(card.training.pop("seconds") for card in (found, expected)) > 0 and found == expected


def test_a_fine_tune_that_was_killed_early_starts_again(trained, watched, tmp_path, capsys):
    words = [*watched.words, tmp_path, "--cfg-options", f"load_from={trained.work_dir}/iter_40.pth"]
    assert run(*words) == 0
    for path in tmp_path.glob("*.pth"):
        path.unlink()
    capsys.readouterr()
    assert run(*words, "--resume") == 0
    assert "100.0% of the weights" in capsys.readouterr().out


def test_resuming_a_finished_run_says_so_and_leaves_its_files(watched, tmp_path, capsys):
    work_dir = shutil.copytree(watched.work_dir, tmp_path / "run")
    written = (work_dir / "model.pth").stat().st_ino
    assert run(*watched.words, work_dir, "--resume") == 0
    assert "has done all its 4 iterations" in capsys.readouterr().out
    assert kept(work_dir) == kept(watched.work_dir)
    assert (work_dir / "model.pth").stat().st_ino == written


def test_a_lone_model_is_not_overwritten_even_with_resume(watched, tmp_path, capsys):
    shutil.copy(watched.work_dir / "model.pth", tmp_path)
    assert "already holds a run" in refusal(capsys, *watched.words, tmp_path, "--resume")


@on_linux
def test_a_work_dir_takes_one_run_at_a_time(watched, tmp_path, capsys):
    code = (
        "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(timeout=0); "
        "print(flush=True); input()"
    )
    words = [sys.executable, "-c", code, tmp_path / ".lock"]
    with locked(tmp_path):
        assert b"Timeout" in subprocess.run(words, input=b"\n", capture_output=True).stderr
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert "still going" in refusal(capsys, *watched.words, tmp_path)
        other.kill()
    assert not list(tmp_path.glob("*.p*"))


@on_linux
def test_a_loader_worker_that_outlives_a_kill_does_not_hold_the_lock(tmp_path):
    code = (
        "import filelock, os, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); "
        "os.kill(os.getpid(), 9) if os.fork() else (print(flush=True), sys.stdin.read())"
    )
    words = [sys.executable, "-c", code, tmp_path / ".lock"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as killed:
        killed.stdout.readline()
        assert killed.wait() == -9
        with locked(tmp_path):
            pass


def test_a_cut_off_checkpoint_gives_way_to_the_one_before(stopped, watched, capsys):
    stopped.newest.write_bytes(stopped.newest.read_bytes()[:5000])
    assert run(*stopped.words, "--resume") == 0
    assert (
        "iter_3.pth is not a checkpoint, or is cut off. Going back to iter_2.pth"
        in capsys.readouterr().out
    )
    assert_same_end(stopped.work_dir, watched.work_dir)


@pytest.mark.parametrize(("files", "cause"), [("iter_*", "iter_2.pth"), ("model.pth", "Delete")])
def test_other_cut_off_files_are_named_and_nothing_is_lost(stopped, capsys, files, cause):
    for path in stopped.work_dir.glob(files):
        path.write_bytes(path.read_bytes()[:5000])
    before = kept(stopped.work_dir)
    message = refusal(capsys, *stopped.words, "--resume")
    assert "cut off" in message and cause in message and kept(stopped.work_dir) == before


@on_linux
@pytest.mark.parametrize("name", ["iter_4.pth", "model.pth", "last_checkpoint", ".log"])
def test_a_full_disk_keeps_the_last_checkpoint(stopped, watched, monkeypatch, capsys, name):
    def fill_disk(hook, runner):
        if name == ".log":
            runner.logger.handlers[-1].setStream(Path("/dev/full").open("w"))  # noqa: SIM115
        else:
            full = stopped.work_dir / (f".{name}.{os.getpid()}.partial" if ".pth" in name else name)
            full.unlink(missing_ok=True)
            full.symlink_to("/dev/full")

    with monkeypatch.context() as patch:
        patch.setattr(CheckpointHook, "before_train_epoch", fill_disk)
        message = refusal(capsys, *stopped.words, "--resume")
    assert "no space to write" in message and "is kept" in message and "--resume" in message
    assert name in message or name == "last_checkpoint"
    assert not list(stopped.work_dir.glob(".*.partial"))
    if name == "last_checkpoint":
        (stopped.work_dir / name).unlink()
    assert run(*stopped.words, "--resume") == 0
    assert_same_end(stopped.work_dir, watched.work_dir)


def fail_as_a_gpu_does():
    raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has")


@pytest.mark.parametrize(
    ("allocate", "gist"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), f"{2**60} bytes"),
        (lambda: np.empty(2**60, np.uint8), "1.00 EiB"),
        (fail_as_a_gpu_does, "(CUDA out of memory. Tried to allocate 2.00 GiB)"),
    ],
)
def test_too_little_memory_keeps_the_last_checkpoint(stopped, monkeypatch, capsys, allocate, gist):
    before = kept(stopped.work_dir)
    monkeypatch.setattr(ClassDiceLoss, "of_batch", lambda *arguments: allocate())
    message = refusal(capsys, *stopped.words, "--resume")
    assert gist in message and "iter_3.pth is kept" in message and "batch_size" in message
    assert kept(stopped.work_dir) == before


def test_a_run_resumes_in_less_memory(stopped):
    smaller = ["--amp", "--cfg-options", "train_dataloader.batch_size=1"]
    assert run(*stopped.words, "--resume", *smaller) == 0
    assert read_checkpoint(stopped.work_dir / "iter_4.pth")[0].training["effective_batch"] == 1


def test_a_bug_is_not_taken_for_a_fault(stopped, monkeypatch):
    monkeypatch.setattr(ClassDiceLoss, "of_batch", lambda *arguments: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="size"):
        run(*stopped.words, "--resume")


def test_weights_that_are_not_finite_never_replace_the_only_checkpoint(
    stopped, monkeypatch, capsys
):
    (stopped.work_dir / "iter_2.pth").unlink()
    before = kept(stopped.work_dir)
    finite_with_infinite_slope = lambda _, logits, *rest: (logits * 0).sum().sqrt()  # noqa: E731
    monkeypatch.setattr(ClassDiceLoss, "of_batch", finite_with_infinite_slope)
    assert "is not finite" in refusal(capsys, *stopped.words, "--resume")
    assert kept(stopped.work_dir) == before


def test_resuming_runs_no_pickled_code(stopped, tmp_path, capsys):
    for path in stopped.work_dir.glob("iter_*"):
        edit(path, lambda c: c["optimizer"].update(x=Call(open, str(tmp_path / "ran"), "w")))
    assert "could run code" in refusal(capsys, *stopped.words, "--resume")
    assert not (tmp_path / "ran").exists()


def test_resuming_obeys_no_text_in_a_checkpoint(stopped, tmp_path, monkeypatch):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (tmp_path / "their_parts.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    (precious := tmp_path / "best_photos").mkdir()

    def change(checkpoint):
        checkpoint["meta"].update(config=code, cfg=code)
        checkpoint["meta"]["network"]["backbone"]["type"] = "their_parts.Backbone"
        checkpoint["message_hub"]["runtime_info"].update(cfg=code, best_ckpt=str(precious))

    edit(stopped.newest, change)
    options = ["--cfg-options", "default_hooks.checkpoint.save_best=mIoU"]
    assert run(*stopped.words, "--resume", *options) == 0
    assert not (tmp_path / "ran").exists() and precious.is_dir()
    assert (stopped.work_dir / "best_mIoU_iter_4.pth").is_file()


@pytest.mark.parametrize(
    "change",
    [
        lambda c: c["meta"]["network"]["data_preprocessor"].update(mean={"': print(), '": 0}),
        lambda c: c["meta"].pop("iter"),
        lambda c: c["message_hub"].clear(),
    ],
)
def test_a_damaged_checkpoint_is_named(stopped, capsys, change):
    edit(stopped.newest, change)
    message = refusal(capsys, *stopped.words, "--resume")
    assert "iter_3.pth" in message and "damaged" in message


@pytest.mark.skipif(torch.__version__ < "2.6", reason="older torch has no safe loading")
@pytest.mark.parametrize("setting", ["load_from=", "model.backbone.init_cfg.checkpoint="])
def test_downloaded_weights_run_no_code(watched, tmp_path, monkeypatch, capsys, setting):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save({"state_dict": Call(open, str(tmp_path / "ran"), "w")}, tmp_path / "theirs.pth")
    serve = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), serve) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        options = [f"{setting}http://127.0.0.1:{server.server_port}/theirs.pth"]
        options += ["model.backbone.init_cfg.type=Pretrained"] * ("init_cfg" in setting)
        assert run(*watched.words, tmp_path / "run", "--cfg-options", *options) == 1
    assert "could run code" in capsys.readouterr().err and not (tmp_path / "ran").exists()
