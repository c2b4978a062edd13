"""Each data folder's scores, trained on alone and with others: the MobileNetV2 paper's Table 6."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from ..utils.labels import rest_class
from ..utils.text import last_part
from .groups import Run, RunGroup, Spread

SENSOR_SCORES = ("IoU", "Precision", "Recall", "F1", "Kappa")
# The other settings are partly filled in from the data.
_OF_A_RECIPE = ("model.backbone", "model.neck", "optim_wrapper", "param_scheduler", "train_cfg")


class SensorRow(NamedTuple):
    network: RunGroup
    trained_on: list[str]
    sensor: str  # the test folder
    scores: list[Spread | None]
    gains: list[float | None]  # over the same config, trained on this folder alone


def sensor_class(networks: Sequence[RunGroup], class_name: str | None) -> str | None:
    """The class that is scored: the one named, or the one of two that is not the rest."""
    classes = networks[0].classes
    rest = rest_class(classes) if len(classes) == 2 else None
    return class_name or (None if rest is None else classes[1 - rest])


def _score(found: Mapping[str, Any], name: str, class_name: str | None) -> float | None:
    return found["classes"].get(class_name, {}).get(name) if class_name else found[f"m{name}"]


def _namer(runs: Sequence[Run]) -> Callable[[str], str]:
    """A folder goes by its name, which lasts between machines, unless other data has it too."""
    labels = defaultdict(set)
    for run in runs:
        for path, found in run.folders.items():
            pixels = tuple(map(sum, found.get("confusion_matrix", ())))
            labels[last_part(path), run.conditions["Split"]].add(pixels)
    shared = {name for (name, _), kinds in labels.items() if len(kinds - {()}) > 1}
    return lambda path: path if last_part(path) in shared else last_part(path)


def _recipe(run: Run) -> Hashable:
    settings = (item for item in (run.settings or {}).items() if item[0].startswith(_OF_A_RECIPE))
    return run.config, frozenset(settings), run.conditions["Split"], run.conditions["TTA"]


def sensor_rows(networks: Sequence[RunGroup], class_name: str | None) -> list[SensorRow]:
    """None unless the runs were tested on several folders."""
    name_of, rows = _namer([run for network in networks for run in network.runs]), []
    for network in networks:
        by_sensor = defaultdict(list)
        for path, found in (item for run in network.runs for item in run.folders.items()):
            by_sensor[name_of(path)].append(found)
        trained_on = list(map(name_of, network.runs[0].trained_on))
        for sensor, seeds in by_sensor.items():
            scores = [
                Spread.of(_score(s, name, class_name) for s in seeds) for name in SENSOR_SCORES
            ]
            rows.append(SensorRow(network, trained_on, sensor, scores, [None] * len(scores)))
    alone = {(_recipe(r.network.runs[0]), r.sensor): r for r in rows if r.trained_on == [r.sensor]}
    for row in (row for row in rows if row.trained_on != [row.sensor]):
        if baseline := alone.get((_recipe(row.network.runs[0]), row.sensor)):
            pairs = zip(row.scores, baseline.scores, strict=True)
            row.gains[:] = [
                own.mean - other.mean if own and other else None for own, other in pairs
            ]
    return sorted(rows, key=lambda row: row.sensor) if len({r.sensor for r in rows}) > 1 else []
