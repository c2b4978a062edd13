"""Prints the results that several commands share."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..api import TrainedRun
from ..evaluation.confusion import CLASS_SCORES
from ..prediction.batch import Predictions
from ..utils.console import clock, new_console, print_table, say, shown
from ..utils.errors import InputWarning
from ..utils.labels import background_class


def print_json(result: object) -> None:
    say(json.dumps(result, indent=1))


def print_input_warnings() -> None:
    """From now on, show each `InputWarning` as one plain line."""
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *origin: Any, **rest: Any) -> None:
        if issubclass(category, InputWarning):
            new_console(stderr=True).print(f"warning: {message}")
        else:
            show_others(message, category, *origin, **rest)

    warnings.simplefilter("always", InputWarning)
    warnings.showwarning = show


def print_scores(title: str, scores: Mapping[str, Any]) -> None:
    say(f"\n{title}")
    means = {score: scores[f"m{score}"] for score in CLASS_SCORES}
    print_table("Class", CLASS_SCORES, [*scores["classes"].items(), ("mean", means)])
    names = list(scores["classes"])
    without_background = f" (without background {shown(scores['ForegroundMIoU'])})"
    say(
        f"mIoU {shown(scores['mIoU'])}"
        + (without_background if background_class(names) == 0 and len(names) > 2 else "")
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
        across, share = found["cross_domain_mIoU"], found["adverse_share"]
        say(
            f"Worst drop {found['worst_drop']:.2f}, from {found['reference']} to {found['worst']}"
            + ("" if across is None else f"; cross-domain mIoU {across:.2f} at p = {share}")
        )
    if report["obstacles"]:
        print_table("LaRS", list(report["obstacles"]), [("obstacles", report["obstacles"])])
    for note in report["notes"]:
        say(note)


def print_trained(run: TrainedRun) -> None:
    say(f"Trained in {clock(run.seconds)}. Model: {run.model}")


def tested_part(report: Mapping[str, Any]) -> str:
    part = "All the data" if report["split"] == "all" else f"The {report['split']} split"
    return f"{part}, {report['images']} image{'s' * (report['images'] != 1)}"


def print_tested(report: Mapping[str, Any]) -> None:
    print_report(tested_part(report), report)
    timing = report["timing"]
    size = timing["network_input"]
    say(
        f"FPS {report['fps']:.1f}: {timing['method']}; {timing['device']}, {report['precision']}; "
        f"pictures of {timing['mean_megapixels']:.2g} megapixels on average, "
        + (f"resized to {size[0]}x{size[1]}" if size else "at native scale")
        + (", with --tta" if report["tta"] else "")
    )
    say(f"Scores: {report['metrics_file']}")


def print_predicted(predictions: Predictions, out: Path) -> None:
    results, classes, areas_file, mosaic = predictions
    masks = [result for result in results if "map" in result.files]
    if masks:
        skipped = sum(result.skipped for result in masks)
        ids = ", ".join(f"{index} {name}" for index, name in enumerate(classes))
        unchanged = f", and skipped {skipped} that are up to date" if skipped else ""
        written = f"{len(masks) - skipped} of {len(results)}"
        say(f"Wrote {written} masks to {out}{unchanged} (pixel values: {ids})")
    if mosaic:
        say(f"Mosaic: {mosaic.files['map']}")
    if areas_file:
        say(f"Areas: {areas_file}")
