"""What a run shows on the console. The full log goes to the work dir."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..datasets.check.survey import Survey
from ..utils.console import ProgressMeter, say
from ..utils.text import printable


class ProgressHook(Hook):
    """Drives the `meter` that the runner opens around training."""

    priority = "LOW"
    meter: ProgressMeter

    def __init__(self) -> None:
        self.losses: deque[float] = deque(maxlen=50)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self.losses.append(outputs["loss"].item())
        self.meter.update(runner.iter + 1, f"loss {sum(self.losses) / len(self.losses):.3f}")

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        if metrics and "mIoU" in metrics:
            self.meter.console.print(f"Iteration {runner.iter}: val mIoU {metrics['mIoU']:.2f}")


def introduce(surveys: Sequence[Survey]) -> None:
    for survey in surveys:
        sizes = ", ".join(f"{len(of_split)} {split}" for split, of_split in survey.readings.items())
        pixels = survey.class_pixels(next(iter(survey.readings)))
        shares = (
            f"{name} {own / max(pixels.sum(), 1):.1%}" if own else f"{name} (no pixels)"
            for name, own in zip(survey.folder.legend.names, pixels, strict=True)
        )
        say(
            f"{survey.folder.root}: {sizes} images; {survey.band_count} band(s), "
            f"{survey.pixel_type}; {', '.join(shares)}"
        )
        for note in survey.folder.notes():
            say(printable(note))
        if unused := survey.folder.splits.keys() - survey.readings.keys() - {"test"}:
            say(f"Not used, since they are not named as splits: {', '.join(sorted(unused))}")
