"""The errors and warnings that are about a user's input, as opposed to a bug."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

_MOST_LISTED = 20
# torch, its loader's workers and OpenCV have no common type for it.
_NO_MEMORY = re.compile(
    r"(\w+ )?out of memory(\. Tried to allocate [\d.]+ \w+)?"
    r"|(can't allocate|not enough) memory: you tried to allocate \d+ bytes"
    r"|DataLoader worker \(pid \d+\) is killed by signal: (Killed|Bus error)"
    r"|CU\w+_ALLOC_FAILED|std::bad_alloc|Failed to allocate \d+ bytes|Cannot allocate memory"
)


class InputError(ValueError):
    """A wrong path, setting or file. The message names it and says why; commands print it alone."""

    @classmethod
    def listing(cls, subject: object, problems: Sequence[str]) -> "InputError":
        """Report several problems at once, so that they can be fixed in one go."""
        if len(problems) == 1:
            return cls(problems[0])
        lines = [f"{subject} has {len(problems)} problems:", *problems[:_MOST_LISTED]]
        if len(problems) > _MOST_LISTED:
            lines.append(f"... and {len(problems) - _MOST_LISTED} more")
        return cls("\n  ".join(lines))


class IncompleteError(InputError):
    """A command did what it could, but not all. `result` is what it would have returned."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class InputWarning(UserWarning):
    """An input that was used, but that may give a poor result."""


def warn_of(source: object, problems: Sequence[str]) -> None:
    for problem in problems:
        warnings.warn(f"{source}: {problem}.", InputWarning, stacklevel=3)


def memory_shortage(error: BaseException) -> str | None:
    """A short description of `error` if it means that an allocation failed, else None."""
    if isinstance(error, InputError):
        return None
    if found := _NO_MEMORY.search(str(error)):
        return found[0]
    is_typed = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return (str(error).partition("\n")[0] or "an allocation failed") if is_typed else None
