"""What a run leaves in its work dir."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
from mmengine.config import Config
from mmengine.dist import is_main_process, master_only

from ..compat import set_formatting
from ..utils.errors import InputError
from ..utils.files import atomic_write, delete_partials

MODEL_FILE = "model.pth"
CONFIG_FILE = "resolved_config.py"
METRICS_FILE = "metrics.json"
_LATEST_POINTER = "last_checkpoint"
_LOCK = ".lock"


def checkpoints_in(work_dir: Path) -> list[Path]:
    """The checkpoints to resume from, newest first, even if a kill broke MMEngine's pointer."""
    steps = {
        path: int(numbered[1])
        for path in work_dir.glob("*.pth")
        if (numbered := re.fullmatch(r"(?:iter|epoch)_(\d+)\.pth", path.name))
    }
    found = sorted(steps, key=steps.__getitem__, reverse=True)
    pointer = work_dir / _LATEST_POINTER
    recorded = Path(pointer.read_text(errors="replace").strip() if pointer.is_file() else "")
    # It holds an absolute path, which is stale once the folder has been moved or copied.
    candidates = [work_dir / recorded.name, *(found or [recorded])]
    return [path for path in dict.fromkeys(candidates) if path.is_file()]


def started_from(work_dir: Path, weights: str) -> bool:
    """Whether the run in `work_dir` began as a fine-tune of `weights`."""
    saved = work_dir / CONFIG_FILE
    return saved.is_file() and repr(weights) in saved.read_text(encoding="utf-8")


@contextmanager
def locked(work_dir: Path) -> Iterator[None]:
    """Keep other runs out. The system drops the lock with the process, however that ends."""
    if not is_main_process():
        yield
        return
    work_dir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(work_dir / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"{work_dir} is in use by a run that is still going. Choose another --work-dir."
        ) from None
    with lock:
        delete_partials(work_dir, "*.pth")
        yield


@master_only
def save_config(config: Config, work_dir: Path) -> None:
    config = copy.deepcopy(config)
    set_formatting(config, True)
    for key in "experiment_name", "work_dir":  # a later run or test must not land here
        config.pop(key, None)
    if config.resume:
        config.resume, config.load_from = False, None
    with atomic_write(work_dir / CONFIG_FILE) as partial:
        partial.write_text(config.pretty_text, encoding="utf-8")
