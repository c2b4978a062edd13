"""Lines, tables and progress on the console."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

from mmengine.dist import is_main_process
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from .text import writable

OnProgress = Callable[[int, int], None]  # is told how many items are done, and of how many

_SECONDS_A_LINE = 30


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        """Escape the bytes of a file name that are no text, which could not be written."""
        super().print(*(writable(x) if isinstance(x, str) else x for x in objects), **options)


def new_console(stderr: bool = False) -> Console:
    """A console on which file and class names stay as they are written."""
    return _Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=stderr)


def say(text: str) -> None:
    if is_main_process():
        new_console().print(text)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def shown(value: float | str | None, digits: int = 2) -> str:
    if value is None:
        return "-"
    return str(value) if isinstance(value, int | str) else f"{value:.{digits}f}"


def print_table(
    heading: str,
    columns: Sequence[str],
    rows: Sequence[tuple[str, Sequence[Any] | Mapping[str, Any]]],
    digits: int = 2,
) -> None:
    """A row's values are in the order of `columns`, or under their names."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(heading, overflow="fold")
    for column in columns:
        table.add_column(Text(column), justify="right", overflow="fold")
    for name, row in rows:
        values = [row[column] for column in columns] if isinstance(row, Mapping) else row
        table.add_row(Text(name), *(shown(value, digits) for value in values))
    console = new_console()
    if not console.is_terminal:  # a log has no edge at which to fold
        console.width = 400
    console.print(table)


class ProgressMeter:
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

    def __enter__(self) -> "ProgressMeter":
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


@contextmanager
def lazy_progress(label: str) -> Iterator[OnProgress]:
    """Yield a callback that opens a meter when it is first called."""
    meter = None
    with ExitStack() as stack:

        def on_progress(done: int, total: int) -> None:
            nonlocal meter
            meter = meter or stack.enter_context(ProgressMeter(label, total))
            meter.update(done)
            if done == total:  # the next pass over the files has its own pace
                meter = None
                stack.close()

        yield on_progress
