"""What the tests of interrupted runs and of harmful checkpoints share."""

import torch

from mmseg_mamba.io.checkpoints import load_safely
from mmseg_mamba.model_file import read_checkpoint

# Nothing is left to chance, so a resumed run must end on the very bits of an unbroken one.
EXACT_CONFIG = """
_base_ = {base!r}
steps = [dict(type="LoadBands"), dict(type="LoadLabels"), dict(type="PackSegInputs")]
train_dataloader = dict(batch_size=2, dataset=dict(pipeline=steps))
train_cfg = dict(max_iters={length}, val_interval={validation})
default_hooks = dict(checkpoint=dict(interval={saving}, max_keep_ckpts=1))
"""


class Call:
    """Unpickling it calls `function`."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def exact_config(folder, base, length, validation, saving):
    """For data that is resized, since this has no crops."""
    settings = {"length": length, "validation": validation, "saving": saving}
    (folder / "exact.py").write_text(EXACT_CONFIG.format(base=str(base), **settings))
    return folder / "exact.py"


def assert_same_end(work_dir, unbroken):
    names = sorted(path.name for path in unbroken.glob("*.pth*"))
    assert sorted(path.name for path in work_dir.glob("*.pth*")) == names
    for name in names:
        (card, weights), (expected_card, expected) = (
            read_checkpoint(folder / name) for folder in (work_dir, unbroken)
        )
        assert min(each.training.pop("seconds") for each in (card, expected_card)) > 0
        assert card == expected_card
        assert all(torch.equal(weights[key], expected[key]) for key in expected)
        schedules = [load_safely(at / name).get("param_schedulers") for at in (work_dir, unbroken)]
        assert schedules[0] == schedules[1]
