"""What a run shows on the console. The full log goes to the work dir."""

import math
import time
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from ..datasets.survey import Survey

_SECONDS_A_LINE = 30


def new_console(stderr: bool = False) -> Console:
    """A console on which file and class names stay as they are written."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=stderr)


def say(text: str) -> None:
    if is_main_process():
        new_console().print(text)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Meter:
    """Progress and time left: a live bar on a terminal, else a line every half minute."""

    def __init__(self, label: str, total: int) -> None:
        self.label, self.total = label, total
        self.console = new_console()
        self.console.quiet = not is_main_process()
        self.bar = Progress(
            BarColumn(20),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            disable=not self.console.is_terminal,
            transient=True,
            refresh_per_second=2,
        )
        self.task = self.bar.add_task(label, total=total)
        self.timed_from: tuple[float, float] | None = None
        self.last_line = time.monotonic() - _SECONDS_A_LINE + 5

    def __enter__(self) -> "Meter":
        self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def update(self, done: float, note: str = "") -> None:
        now, left = time.monotonic(), ""
        # From the end of the first step, which also loads and compiles.
        start, done_then = self.timed_from = self.timed_from or (now, done)
        if done > done_then:
            left = f"{clock((now - start) / (done - done_then) * (self.total - done))} left"
        line = "  ".join(filter(None, [f"{self.label} {math.ceil(done)}/{self.total}", note, left]))
        self.bar.update(self.task, total=self.total, completed=done, description=line)
        if (
            self.bar.disable
            and left
            and done < self.total
            and now - self.last_line >= _SECONDS_A_LINE
        ):
            self.console.print(line)
            self.last_line = now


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
            say("It has no splits of its own, so it is split by a hash of the names.")
        if unused := found.folder.splits.keys() - found.readings.keys() - {"test"}:
            say(f"Not used, since they are not named as splits: {', '.join(sorted(unused))}")
