"""What the ids and names of classes mean."""

import re
from collections.abc import Sequence

IGNORED = 255  # in labels, a pixel that is not learnt or scored; in predictions, one without data
MAX_CLASSES = 255

_THE_REST = re.compile(r"(?i)(land|dry|ground|other|rest|none|bg)$|(non|not?)[-_ ]|nonwater$")


def background_class(names: Sequence[str]) -> int | None:
    """The id of the class that is named "background", if there is one."""
    return next((label for label, name in enumerate(names) if name.lower() == "background"), None)


def rest_class(names: Sequence[str]) -> int | None:
    """The background; or, of two classes, one that only lies between the other's regions."""
    found = background_class(names)
    if found is None and len(names) == 2:
        return next((label for label, name in enumerate(names) if _THE_REST.match(name)), None)
    return found
