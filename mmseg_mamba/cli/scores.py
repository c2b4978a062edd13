"""Prints scores as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from ..engine.progress import new_console, say
from ..evaluation.confusion import CLASS_SCORES


def _shown(value: float | str | None, digits: int = 2) -> str:
    return (
        "-"
        if value is None
        else str(value)
        if isinstance(value, int | str)
        else f"{value:.{digits}f}"
    )


def print_table(
    heading: str,
    columns: Sequence[str],
    rows: Sequence[tuple[str, Sequence[Any] | Mapping[str, Any]]],
    digits: int = 2,
) -> None:
    """A row's values are in the order of `columns`, or under their names."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(heading, overflow="fold")
    for column in columns:
        table.add_column(Text(column), justify="right", overflow="fold")
    for name, row in rows:
        values = [row[column] for column in columns] if isinstance(row, Mapping) else row
        table.add_row(Text(name), *(_shown(value, digits) for value in values))
    console = new_console()
    if not console.is_terminal:  # a log has no edge at which to fold
        console.width = 400
    console.print(table)


def print_scores(title: str, scores: Mapping[str, Any]) -> None:
    say(f"\n{title}")
    means = {score: scores[f"m{score}"] for score in CLASS_SCORES}
    print_table("Class", CLASS_SCORES, [*scores["classes"].items(), ("mean", means)])
    first, *others = scores["classes"]
    without_background = f" (without background {_shown(scores['ForegroundMIoU'])})"
    say(
        f"mIoU {_shown(scores['mIoU'])}"
        + (without_background if first.lower() == "background" and others[1:] else "")
        + f", pixel accuracy {_shown(scores['PixelAccuracy'])}, Kappa {_shown(scores['Kappa'])}"
    )


def print_report(title: str, report: Mapping[str, Any]) -> None:
    """All that `Scorer.summarise` found."""
    for folder, scores in report["folders"].items():
        print_scores(folder, scores)
    print_scores(title, report)
    if report["groups"]:
        print_table("Group", ("images", "mIoU", "mPA", "Kappa"), list(report["groups"].items()))
    if found := report["robustness"]:
        say(
            f"Worst drop {found['worst_drop']:.2f}, from {found['reference']} to {found['worst']}; "
            f"cross-domain mIoU {found['cross_domain_mIoU']:.2f} at p = {found['adverse_share']}"
        )
    if report["obstacles"]:
        print_table("LaRS", list(report["obstacles"]), [("obstacles", report["obstacles"])])
    for note in report["notes"]:
        say(note)
