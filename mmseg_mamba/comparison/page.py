"""Compares runs on one HTML page, which has no scripts and fetches nothing, and in a CSV."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from PIL import Image

from ..io.provenance import check_replaceable, writing_result
from ..utils.errors import InputError
from . import charts
from .groups import RunGroup, differing_conditions, flags, grouped, pool
from .paired import SIGNIFICANCE_LEVEL, PairedTest, Pairing, pair_up
from .runs import read_runs
from .sensors import SENSOR_SCORES, sensor_class, sensor_rows
from .table import COST_HEADINGS, SCORES_OF_A_CLASS, as_csv, score_headings


def as_html(
    networks: Sequence[RunGroup], pairings: Sequence[Pairing], class_name: str | None
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(colour=charts.colour_of, jpeg=_jpeg_address)
    environment.filters.update(score=RunGroup.score, class_score=RunGroup.class_score)
    drawn = {
        "Accuracy against speed": charts.accuracy_against_speed(networks),
        "Training loss": charts.curves(networks, "Loss", lambda run: run.curves.training_loss),
        "Validation loss": _validation_chart(networks, "Cross-entropy", "cross_entropy"),
        "Validation": _validation_chart(networks, "mIoU (%)", "mIoU"),
    }
    classes = dict.fromkeys(name for network in networks for name in network.classes)
    by_class = {n: _validation_chart(networks, "IoU (%)", f"classes.{n}.IoU") for n in classes}
    scored_class = sensor_class(networks, class_name)
    paired = {network.number for pairing in pairings for network in pairing.networks}
    template = Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        networks=networks,
        test_sets=grouped(networks, lambda network: network.runs[0].test_set),
        headings=score_headings(networks),
        class_headings=SCORES_OF_A_CLASS,
        flags=flags(networks),
        differing=differing_conditions(networks),
        charts=_addresses(drawn),
        class_charts=_addresses(by_class),
        costs=COST_HEADINGS,
        sensor_rows=sensor_rows(networks, scored_class),
        sensor_headings=SENSOR_SCORES,
        sensor_class=scored_class,
        without_log=[run for row in networks for run in row.runs if not run.curves.training_loss],
        pairings=pairings,
        unpaired=[network for network in networks if network.number not in paired],
        class_name=class_name,
        level=SIGNIFICANCE_LEVEL,
    )


def _validation_chart(networks: Sequence[RunGroup], quantity: str, key: str) -> bytes | None:
    return charts.curves(networks, quantity, lambda run: run.curves.validation.get(key, {}))


def _addresses(drawn: Mapping[str, bytes | None]) -> dict[str, str]:
    return {title: _address("svg+xml", svg) for title, svg in drawn.items() if svg}


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg_address(pixels: np.ndarray) -> str:
    with io.BytesIO() as file:
        Image.fromarray(pixels).save(file, "JPEG", quality=85)
        return _address("jpeg", file.getvalue())


class Comparison(NamedTuple):
    groups: list[RunGroup]  # the table's rows
    tests: list[PairedTest]
    warnings: list[str]
    page: Path
    table: Path


def compare_runs(work_dirs: Sequence[Path], page: Path, class_name: str | None) -> Comparison:
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out takes a file that ends in .html, not {page}.")
    table, runs = page.with_suffix(".csv"), read_runs(work_dirs)
    classes = list(dict.fromkeys(name for run in runs for name in run.class_scores))
    if class_name not in (None, *classes):
        raise InputError(f"--class {class_name} is none of the runs' classes, {classes}.")
    for path in page, table:
        check_replaceable(path, None)

    groups = pool(runs)
    pairings = pair_up(groups, class_name)
    _write(page, as_html(groups, pairings, class_name), "utf-8")
    _write(table, as_csv(groups), "utf-8-sig")  # Excel needs the mark to read it as UTF-8
    tests = [test for pairing in pairings for test in pairing.tests]
    return Comparison(groups, tests, flags(groups), page, table)


def _write(path: Path, text: str, encoding: str) -> None:
    with writing_result(path, None) as partial:
        # A file's name may hold bytes that are no text.
        partial.write_bytes(text.encode(encoding, "backslashreplace"))
