"""The `mmseg-mamba` command: it parses arguments, calls `api` and prints the result."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

from ..utils.errors import InputError, memory_shortage
from ..utils.process import keep_imported_objects, quieten_libraries, use_huge_pages
from ..version import __version__
from . import (
    areas,
    benchmark,
    change,
    check,
    compare,
    demo,
    export,
    info,
    predict,
    score,
    test,
    tile,
    train,
)
from .printing import print_input_warnings

_COMMANDS = {
    "check": check,
    "train": train,
    "test": test,
    "compare": compare,
    "predict": predict,
    "tile": tile,
    "score": score,
    "change": change,
    "areas": areas,
    "export": export,
    "benchmark": benchmark,
    "info": info,
    "demo": demo,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake is one message, no traceback."""
    keep_imported_objects()
    parser = argparse.ArgumentParser(prog="mmseg-mamba", description="Mamba image segmentation.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(commands.add_parser(name, help=summary, description=summary))
    arguments = parser.parse_args(argv)
    if arguments.command in ("test", "predict"):  # training reuses its memory instead
        use_huge_pages()
    if "local_rank" in arguments:
        os.environ.setdefault("LOCAL_RANK", arguments.local_rank)
    try:
        with warnings.catch_warnings():
            quieten_libraries()
            print_input_warnings()
            return _COMMANDS[arguments.command].run(arguments)
    except Exception as error:
        if os.environ.get("MMSEG_MAMBA_DEBUG") or (message := _explained(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130


def _explained(error: Exception) -> str | None:
    """None for a bug, whose traceback is wanted."""
    if isinstance(error, InputError | OSError):
        return str(error)
    shortage = memory_shortage(error)
    return shortage and f"There is too little memory ({shortage})."
