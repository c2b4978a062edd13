"""What the ids and names of classes mean."""

from collections.abc import Sequence

IGNORED = 255  # in labels, a pixel that is not learnt or scored; in predictions, one without data
MAX_CLASSES = 255


def background_class(names: Sequence[str]) -> int | None:
    """The id of the class that is named "background", if there is one."""
    return next((label for label, name in enumerate(names) if name.lower() == "background"), None)
