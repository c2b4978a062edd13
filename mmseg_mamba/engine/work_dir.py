"""What a run leaves in its work dir."""

import copy
from pathlib import Path

from mmengine.config import Config
from mmengine.dist import master_only

from ..files import replacing

MODEL_FILE = "model.pth"
CONFIG_FILE = "resolved_config.py"
METRICS_FILE = "metrics.json"
_LATEST_POINTER = "last_checkpoint"


def latest_checkpoint(work_dir: Path) -> Path | None:
    pointer = work_dir / _LATEST_POINTER
    if not pointer.is_file():
        return None
    # MMEngine records an absolute path, which is stale once the folder has been moved or copied.
    recorded = Path(pointer.read_text().strip())
    return work_dir / recorded.name if (work_dir / recorded.name).is_file() else recorded


@master_only
def save_config(config: Config, work_dir: Path) -> None:
    config = copy.deepcopy(config)
    for key in "experiment_name", "work_dir":  # a later run or test must not land here
        config.pop(key, None)
    if config.resume:
        config.resume, config.load_from = False, None
    with replacing(work_dir / CONFIG_FILE) as partial:
        partial.write_text(config.pretty_text, encoding="utf-8")
