"""Prints scores as tables."""

from collections.abc import Mapping
from typing import Any

from ..console import print_table, say, shown
from ..evaluation.confusion import CLASS_SCORES


def print_scores(title: str, scores: Mapping[str, Any]) -> None:
    say(f"\n{title}")
    means = {score: scores[f"m{score}"] for score in CLASS_SCORES}
    print_table("Class", CLASS_SCORES, [*scores["classes"].items(), ("mean", means)])
    first, *others = scores["classes"]
    without_background = f" (without background {shown(scores['ForegroundMIoU'])})"
    say(
        f"mIoU {shown(scores['mIoU'])}"
        + (without_background if first.lower() == "background" and others[1:] else "")
        + f", pixel accuracy {shown(scores['PixelAccuracy'])}, Kappa {shown(scores['Kappa'])}"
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
