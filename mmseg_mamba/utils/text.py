"""Users' file and class names, made safe and short enough to show."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence

# Control characters, line breaks, and the bytes of a file name that are no text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escape control characters, so that a terminal or a YAML comment shows one line of text."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def writable(text: str) -> str:
    """The text, with escapes for any bytes of a file name that are not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()


def spreadsheet_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def first_few(items: Sequence[object], most: int) -> str:
    """List the first `most` items, as in "a, b and 3 more"."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def last_part(path: str) -> str:
    """The part of a path that is the same on another machine, which may run another system."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


def shell_command(*words: object) -> str:
    """A command line that the user can paste, whatever their paths hold."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([str(word) for word in words])
