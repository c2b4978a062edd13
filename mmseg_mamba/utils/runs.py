"""Run-length encoding. A mask has far fewer runs of equal pixels than it has pixels."""

import numpy as np


def find_runs(rows: np.ndarray, breaks: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat index of each run's first pixel, and each run's length.

    Runs lie within a row, and also start anew at the columns in `breaks`.
    """
    is_start = np.ones(rows.shape, bool)
    np.not_equal(rows[:, 1:], rows[:, :-1], out=is_start[:, 1:])
    if breaks is not None:
        is_start[:, breaks] = True
    starts = np.flatnonzero(is_start)
    return starts, np.diff(starts, append=rows.size)
