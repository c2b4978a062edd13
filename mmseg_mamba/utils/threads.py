"""Lets files be compressed and written while the next ones are worked out."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 8)


def in_threads(calls: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Each call's result, in order. Unlike `Executor.map`, it takes only a few calls ahead."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for call in calls:
            pending.append(pool.submit(call))
            while pending and (len(pending) > THREADS or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
