"""Compare tested runs on one HTML page."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..console import print_table, say
from ..engine.tested_run import read_run
from ..engine.work_dir import CONFIG_FILE, METRICS_FILE, MODEL_FILE
from ..errors import InputError
from ..evaluation.comparison.networks import Run, flags, pool
from ..evaluation.comparison.table import as_csv
from ..results import check_replaceable, writing_result
from .common import shell_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "work_dirs", nargs="+", type=Path, metavar="WORK_DIR",
        help=f"a run that has been tested, or a file such as its {METRICS_FILE}",
    )  # fmt: skip
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.html", help="FILE.csv goes beside it"
    )
    parser.add_argument(
        "--class", dest="class_name", metavar="NAME",
        help="test the images' IoU for this class; default: the mean over their classes",
    )  # fmt: skip


def run(arguments: argparse.Namespace) -> int:
    # Here, so that other commands needn't load Matplotlib and SciPy's statistics.
    from ..evaluation.comparison.page import as_html
    from ..evaluation.comparison.paired import pair_up

    page, class_name = arguments.out, arguments.class_name
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out takes a file that ends in .html, not {page}.")
    table = page.with_suffix(".csv")
    runs = _read_all(arguments.work_dirs)
    classes = list(dict.fromkeys(name for found in runs for name in found.class_scores))
    if class_name not in (None, *classes):
        raise InputError(f"--class {class_name} is none of the runs' classes, {classes}.")
    for path in page, table:
        check_replaceable(path, None)

    networks = pool(runs)
    pairings = pair_up(networks, class_name)
    _write(page, as_html(networks, pairings, class_name), "utf-8")
    _write(table, as_csv(networks), "utf-8-sig")  # Excel needs the mark to read it as UTF-8

    rows = [
        (f"{row.number} {row.name}", [len(row.runs), str(row.score("mIoU")), str(row.score("FPS"))])
        for row in networks
    ]
    print_table("Network", ("Runs", "mIoU", "FPS"), rows)
    for duel in (duel for pairing in pairings for duel in pairing.duels):
        pair = f"{duel.first.name} against {duel.second.name}"
        say(f"{pair}: {duel.verdict} (Wilcoxon, corrected p = {duel.corrected_p:.3g})")
    for flag in flags(networks):
        say(f"Warning: {flag}")
    for found in runs:
        if found.per_image is None:
            command = shell_command("mmseg-mamba", "test", *found.test_arguments)
            say(f"{found.label} has no per-image results. For pictures and p-values: {command}")
    say(f"Page: {page}\nTable: {table}")
    return 0


def _read_all(given: Sequence[Path]) -> list[Run]:
    """A run that is named twice counts once."""
    runs, problems = {}, []
    for path in given:
        try:
            file = _metrics_file(path)
            runs[file.resolve()] = read_run(file, str(path))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError.listing("The comparison", problems)
    return list(runs.values())


def _metrics_file(path: Path) -> Path:
    file = path if path.suffix == ".json" and not path.is_dir() else path / METRICS_FILE
    if file.is_file():
        return file
    if (path / MODEL_FILE).is_file():
        command = shell_command("mmseg-mamba", "test", path / CONFIG_FILE, path / MODEL_FILE)
        raise InputError(f"{path} has not been tested. Run: {command}")
    if not path.exists():
        raise InputError(f"{path} is missing.")
    raise InputError(f"{path} is not a work dir: it holds no {METRICS_FILE} and no {MODEL_FILE}.")


def _write(path: Path, text: str, encoding: str) -> None:
    with writing_result(path, None) as partial:
        # A file's name may hold bytes that are no text.
        partial.write_bytes(text.encode(encoding, "backslashreplace"))
