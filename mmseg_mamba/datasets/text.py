"""Users' file and class names, made safe to show."""

import re

# Control characters, line breaks, and the bytes of a file name that are no text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """One line that neither a terminal nor a YAML comment can take for more than text."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
