"""What a run shows on the console. The full log goes to the work dir."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..console import Meter, say
from ..datasets.cache import OnProgress
from ..datasets.survey import Survey

SPLIT_BY_HASH = "It has no splits of its own, so it is split by a hash of the names."


class ProgressHook(Hook):
    """Drives the `meter` that the runner opens around training."""

    priority = "LOW"
    meter: Meter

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


@contextmanager
def checking_progress() -> Iterator[OnProgress]:
    """Shows nothing until a file has to be read."""
    meter = None
    with ExitStack() as stack:

        def on_progress(done: int, total: int) -> None:
            nonlocal meter
            meter = meter or stack.enter_context(Meter("Checking", total))
            meter.update(done)
            if done == total:  # the next pass over the files has its own pace
                meter = None
                stack.close()

        yield on_progress


def introduce(surveys: Sequence[Survey]) -> None:
    for found in surveys:
        sizes = ", ".join(f"{len(of_split)} {split}" for split, of_split in found.readings.items())
        pixels = found.class_pixels(next(iter(found.readings)))
        shares = (
            f"{name} {own / max(pixels.sum(), 1):.1%}" if own else f"{name} (no pixels)"
            for name, own in zip(found.folder.legend.names, pixels, strict=True)
        )
        say(
            f"{found.folder.root}: {sizes} images; {found.band_count} band(s), {found.pixel_type}; "
            + ", ".join(shares)
        )
        if found.folder.split("train").by_hash:
            say(SPLIT_BY_HASH)
        if unused := found.folder.splits.keys() - found.readings.keys() - {"test"}:
            say(f"Not used, since they are not named as splits: {', '.join(sorted(unused))}")
