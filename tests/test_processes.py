"""Training and testing in two processes, and runs that are really killed."""

import json
import os
import random
import signal
import sys
import time

import pytest

from mmseg_mamba.model_file import read_checkpoint

from .faults import assert_same_end, exact_config
from .helpers import WATER_YAML, make_folder, run
from .programs import NETWORKS, ON_LOOPBACK, ROOT, finish, free_port, shell, start

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs bash and signals")

SCONTROL = """#!/bin/sh
[ "$*" = "show hostname node[1-2]" ] && printf '127.0.0.1\\n127.0.0.1\\n'
"""


def torchrun(command, *words, scratch):
    count = 1 if command == "train" else 2  # of the arguments before the number of processes
    env = ON_LOOPBACK | {"PYTHON": sys.executable, "PORT": free_port(), "MASTER_ADDR": "127.0.0.1"}
    return shell(ROOT / f"tools/dist_{command}.sh", *words[:count], 2, *words[count:], env=env)


def slurm(command, *words, scratch, status=0):
    """What `srun --ntasks 2` does, with a stand-in for the `scontrol` that names the first node."""
    (scratch / "scontrol").write_text(SCONTROL)
    (scratch / "scontrol").chmod(0o755)
    job = ON_LOOPBACK | {
        "PATH": f"{scratch}{os.pathsep}{os.environ['PATH']}",
        "SLURM_NTASKS": 2,
        "SLURM_NODELIST": "node[1-2]",
        "MASTER_PORT": free_port(),
    }
    line = [sys.executable, ROOT / f"tools/{command}.py", *words, "--launcher", "slurm"]
    tasks = [start(*line, env=job | {"SLURM_PROCID": n, "SLURM_LOCALID": n}) for n in range(2)]
    try:
        return "".join(finish(task, status) for task in tasks)
    finally:
        for task in tasks:
            task.kill()


def check_two_processes(launch, config, data, tmp_path, *options):
    """`data` has three validation pictures, which two processes can't share evenly."""
    work_dir, alone = tmp_path / "run", tmp_path / "alone"
    launch("train", config, "--data", data, "--work-dir", work_dir, *options, scratch=tmp_path)
    words = [config, work_dir / "model.pth", "--data", data, "--precision=float32"]
    launch("test", *words, scratch=tmp_path)
    assert run("test", *words, "--work-dir", alone) == 0
    two, one = (json.loads((at / "metrics.json").read_text()) for at in (work_dir, alone))
    for key in "images", "confusion_matrix", "mIoU", "classes":
        assert two[key] == one[key]
    validated = read_checkpoint(work_dir / "model.pth")[0].training["val_mIoU"]
    assert validated == pytest.approx(one["mIoU"]) and one["images"] == 3
    return one


def test_two_processes_train_and_score_as_one(trained, tmp_path):
    found = check_two_processes(torchrun, trained.config, trained.data, tmp_path)
    assert found["effective_batch"] == 8


THREADS_AT_EXIT = """
import atexit, gc, pathlib, sys
names = lambda: [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
atexit.register(lambda: print("Threads:", names()))
from mmseg_mamba.cli import main
gc.disable()
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_groups_threads_end_before_python_does(trained, tmp_path):
    """One that is still there can abort a run that has finished."""
    alone = {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "127.0.0.1"}
    words = ["train", trained.config, "--data", trained.data, "--work-dir", tmp_path]
    env = ON_LOOPBACK | alone | {"MASTER_PORT": free_port()}
    shown = shell(sys.executable, "-c", THREADS_AT_EXIT, *words, "--launcher", "pytorch", env=env)
    assert "gloo" not in shown.split("Threads:")[1]


@pytest.mark.workspace
@pytest.mark.parametrize("launch", [torchrun, slurm])
@pytest.mark.parametrize("network", NETWORKS)
def test_every_network_under_every_launcher(network, launch, tmp_path):
    data = make_folder(tmp_path / "data", yaml=WATER_YAML + "resize: [96, 128]")
    options = ["--cfg-options", "train_cfg.max_iters=40", "train_dataloader.batch_size=2"]
    found = check_two_processes(launch, f"quick/{network}", data, tmp_path, *options)
    assert found["effective_batch"] == 4 and found["mIoU"] > 60


@pytest.mark.workspace
def test_a_head_that_leaves_parameters_unused(trained, tmp_path):
    config = tmp_path / "first_level.py"
    config.write_text(
        f"_base_ = {str(trained.config)!r}\nfind_unused_parameters = True\n"
        "model = dict(decode_head=dict(_delete_=True, type='FCNHead', in_channels=8, channels=8,"
        " in_index=0, num_classes=2, norm_cfg=dict(type='SyncBN')))"
    )
    check_two_processes(slurm, config, trained.data, tmp_path)


@pytest.mark.workspace
def test_one_process_diverges_and_both_stop_and_resume(trained, tmp_path):
    (tmp_path / "spoil.py").write_text(
        "from mmengine.hooks import Hook\n"
        "from mmengine.registry import HOOKS\n"
        "@HOOKS.register_module()\n"
        "class Spoil(Hook):\n"
        "    def before_train_iter(self, runner, batch_idx, data_batch):\n"
        "        if (runner.rank, runner.iter) == (1, 4):\n"
        "            runner.network.decode_head.conv_seg.bias.data.fill_(float('nan'))\n"
    )
    config = exact_config(tmp_path, trained.config, length=6, validation=3, saving=3)
    spoilt = tmp_path / "spoilt.py"
    spoilt.write_text(
        f"_base_ = 'exact.py'\nexec(open({str(tmp_path / 'spoil.py')!r}).read(), dict())\n"
        "custom_hooks = [dict(type='Spoil')]"
    )
    words = ["--data", trained.data, "--work-dir", tmp_path / "run"]
    shown = slurm("train", spoilt, *words, scratch=tmp_path, status=1)
    assert shown.count("error: Training stopped at iteration 5") == 2 and "Traceback" not in shown
    assert "iter_3.pth" in slurm("train", config, *words, "--resume", scratch=tmp_path)
    assert (tmp_path / "run/iter_6.pth").is_file()


@pytest.mark.workspace
def test_a_run_that_is_killed_again_and_again_ends_on_the_same_bits(trained, tmp_path):
    config = exact_config(tmp_path, trained.config, length=150, validation=4, saving=2)
    line = [sys.executable, ROOT / "tools/train.py", config, "--data", trained.data, "--resume"]
    line += ["--cfg-options", "train_dataloader.num_workers=1", "--work-dir"]
    shell(*line, tmp_path / "unbroken", env=ON_LOOPBACK)
    delays = random.Random(0)
    for _ in range(8):
        # Its own group, so that its loader's worker goes too.
        process = start(*line, tmp_path / "run", env=ON_LOOPBACK, start_new_session=True)
        assert any(shown.startswith("Training") for shown in process.stdout)
        time.sleep(delays.uniform(0.2, 1))
        os.killpg(process.pid, signal.SIGKILL)
        finish(process, -signal.SIGKILL)
    shell(*line, tmp_path / "run", env=ON_LOOPBACK)
    assert_same_end(tmp_path / "run", tmp_path / "unbroken")
