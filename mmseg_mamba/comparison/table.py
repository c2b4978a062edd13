"""The table of scores: its columns, and its CSV form."""

import csv
import io
from collections.abc import Sequence

from ..utils.text import spreadsheet_text
from .groups import RunGroup, Spread, differing_conditions

# What `metrics.json` calls a score, and its heading.
SCORES = {
    "mIoU": "mIoU",
    "fps": "FPS",
    "ForegroundMIoU": "Foreground mIoU",
    "mF1": "mF1",
    "mPrecision": "mPrecision",
    "mRecall": "mRecall",
    "PixelAccuracy": "Pixel accuracy",
    "Kappa": "Kappa",
}
OBSTACLE_SCORES = {"Recall": "Obstacle recall", "F1": "Obstacle F1", "Q": "Q"}
# With each one's unit. Runs of earlier releases lack these until they are tested again.
COSTS = {
    "params": ("Parameters, M", 1e6),
    "macs": ("GMACs", 1e9),
    "training_seconds": ("Training, minutes", 60),
}
COST_HEADINGS = [heading for heading, _ in COSTS.values()]
SCORES_OF_A_CLASS = ("IoU", "F1", "Precision", "Recall")


def score_headings(networks: Sequence[RunGroup]) -> list[str]:
    headings = (*SCORES.values(), *OBSTACLE_SCORES.values(), *COST_HEADINGS)
    return [name for name in headings if any(network.score(name) for network in networks)]


def as_csv(networks: Sequence[RunGroup]) -> str:
    headings, differing = score_headings(networks), ", ".join(differing_conditions(networks))
    classes = dict.fromkeys(name for network in networks for name in network.classes)
    rows = []
    for network in networks:
        row: dict[str, str | float] = {
            "Network": network.name,
            "Runs": len(network.runs),
            "Seeds": network.seeds,
        }
        for heading in headings:
            row |= _cells(heading, network.score(heading))
        for score in SCORES_OF_A_CLASS:
            for name in classes:
                row |= _cells(f"{score} ({name})", network.class_score(name, score))
        row |= {heading: network.condition(heading) for heading in network.runs[0].conditions}
        row |= {"Rows differ in": differing, "Work dirs": ", ".join(r.label for r in network.runs)}
        rows.append(row)
    with io.StringIO() as file:
        # All text is quoted, for spreadsheets that would also split it at a semicolon.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([rows[0], *(map(_inert, row.values()) for row in rows)])
        return file.getvalue()


def _cells(heading: str, spread: Spread | None) -> dict[str, str | float]:
    values = ("" if value is None else round(value, 4) for value in spread or (None, None))
    return dict(zip((heading, f"{heading} SD"), values, strict=True))


def _inert(cell: str | float) -> str | float:
    return spreadsheet_text(cell) if isinstance(cell, str) else cell
