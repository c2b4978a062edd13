"""Each data folder's scores, trained on alone and with others: the MobileNetV2 paper's Table 6."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..utils.labels import rest_class
from .groups import RunGroup, Spread

SENSOR_SCORES = ("IoU", "Precision", "Recall", "F1", "Kappa")


class SensorRow(NamedTuple):
    network: RunGroup
    sensor: str  # the test folder's name
    scores: list[Spread | None]
    gains: list[float | None]  # over the same config, trained on this folder alone


def sensor_class(networks: Sequence[RunGroup], class_name: str | None) -> str | None:
    """The class that is scored: the one named, or the one of two that is not the rest."""
    classes = networks[0].classes
    rest = rest_class(classes) if len(classes) == 2 else None
    return class_name or (None if rest is None else classes[1 - rest])


def _score(found: Mapping[str, Any] | None, name: str, class_name: str | None) -> float | None:
    if found is None:
        return None
    return found["classes"].get(class_name, {}).get(name) if class_name else found[f"m{name}"]


def sensor_rows(networks: Sequence[RunGroup], class_name: str | None) -> list[SensorRow]:
    """None unless the runs were tested on several folders."""
    scored = [
        (network, sensor, [
            Spread.of(_score(run.folders.get(sensor), name, class_name) for run in network.runs)
            for name in SENSOR_SCORES
        ])
        for network in networks
        for sensor in network.runs[0].folders
    ]  # fmt: skip
    if len({sensor for _, sensor, _ in scored}) < 2:
        return []

    def key(network: RunGroup, sensor: str) -> tuple[str, ...]:
        return network.runs[0].config, network.condition("Split"), sensor

    alone = {
        key(network, sensor): scores
        for network, sensor, scores in reversed(scored)
        if network.condition("Training data") == sensor
    }
    rows = []
    for network, sensor, scores in sorted(scored, key=lambda row: row[1]):
        baseline = alone.get(key(network, sensor), scores)
        gains = [
            own.mean - other.mean if own and other and baseline is not scores else None
            for own, other in zip(scores, baseline, strict=True)
        ]
        rows.append(SensorRow(network, sensor, scores, gains))
    return rows
