"""Users' file and class names, made safe and short enough to show."""

import csv
import io
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence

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


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """A table in which text stays text, and fractions have six decimals."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return f"{value:.6f}"
        return spreadsheet_text(value) if isinstance(value, str) else value

    table = io.StringIO()
    csv.writer(table).writerows(map(cell, row) for row in rows)
    text = writable(table.getvalue())
    # Excel takes UTF-8 for a local code page unless it is marked.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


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
