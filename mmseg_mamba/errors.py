"""The one exception that means "fix your input", as opposed to a bug."""

from collections.abc import Sequence

_MOST_LISTED = 20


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
