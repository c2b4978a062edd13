"""How much of a training step goes to waiting for data, by the log of a short `auto/small` run."""

import argparse
import json
import statistics
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from far_context import write_dataset
from measure import hardware, print_table
from mmengine.device import get_device

import mmseg_mamba
from mmseg_mamba.utils.process import quieten_libraries

_SIZE = 384, 512


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="default: drawn images of 512x384")
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()
    quieten_libraries()
    options = {"train_cfg.max_iters": arguments.steps, "model.backbone.pretrained": False}
    options["default_hooks.logger.interval"] = min(arguments.steps, 10)
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(None):
        data, work_dir = arguments.data or Path(scratch, "data"), Path(scratch, "run")
        if not arguments.data:
            write_dataset(data, _SIZE, np.random.default_rng(0))
        mmseg_mamba.train(data=data, work_dir=work_dir, cfg_options=options)
        (log,) = work_dir.glob("*/vis_data/scalars.json")
        entries = [json.loads(line) for line in log.read_text().splitlines()]
    steps = [entry for entry in entries if "loss" in entry]
    step, wait = (statistics.median(entry[key] for entry in steps) for key in ("time", "data_time"))
    row = [f"{1e3 * step:.1f}", f"{1e3 * wait:.1f}", f"{wait / step:.0%}"]
    print_table(hardware(get_device()), ["Step ms", "Waiting ms", "Share"], [row])


if __name__ == "__main__":
    main()
