"""Running other programs, as a user's shell would."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
NETWORKS = ("hybridseg", "hymambanet", "ldmnet", "mobilenetv2")
# Several processes that meet on this machine's loopback, and on its CPU.
ON_LOOPBACK = {
    "CUDA_VISIBLE_DEVICES": "",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "OMP_NUM_THREADS": "1",
}


def start(*words, env=None, **options):
    return subprocess.Popen(
        list(map(str, words)),
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def finish(process, status=0):
    """All that it printed."""
    try:
        shown = process.communicate(timeout=900)[0]
    finally:
        process.terminate()
    assert process.returncode == status, shown[-6000:]
    return shown


def shell(*words, **options):
    return finish(start(*words, **options))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
