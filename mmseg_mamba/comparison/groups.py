"""Pools the seeds of a config, and finds what makes a comparison unfair."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from operator import methodcaller
from statistics import mean, stdev
from typing import Any, NamedTuple, TypeVar

from ..testing.per_image import PerImage
from ..utils.text import first_few

T = TypeVar("T")

Curve = dict[int, float]  # by iteration

# These move the FPS, and may differ between the seeds of one config.
_SPEED_CONDITIONS = ("Device", "Test precision")
_MOST_SETTINGS_NAMED = 4


class Curves(NamedTuple):
    training_loss: Curve
    validation: dict[str, Curve]  # by the metric's name for each score, such as classes.water.IoU


@dataclass(frozen=True)
class Run:
    """One training and its test."""

    label: str  # the work dir, as it was given
    config: str
    seed: int | None
    scores: dict[str, float | None]
    class_scores: dict[str, dict[str, float | None]]
    conditions: dict[str, str]  # what should be equal for a fair comparison, by its heading
    labelled_pixels: tuple[int, ...]  # of each class
    settings: dict[str, str] | None  # those of its config that shape the model, if known
    curves: Curves
    folders: dict[str, dict[str, Any]]  # the scores on each test folder, by its path
    trained_on: list[str]  # the folders' paths, if they are known
    per_image: PerImage | None
    test_arguments: list[str]  # with which `test` repeats it

    @property
    def test_set(self) -> Hashable:
        """Identifies the test data by its labels, since a folder's name varies between machines."""
        return self.conditions["Split"], tuple(self.class_scores), self.labelled_pixels


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # the sample's; None for one run

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread | None":
        known = [value for value in values if value is not None]
        return cls(mean(known), stdev(known) if known[1:] else None) if known else None

    def __str__(self) -> str:
        return f"{self.mean:.2f}" + ("" if self.deviation is None else f" ± {self.deviation:.2f}")


@dataclass(frozen=True)
class RunGroup:
    """The runs that differ only in their seed: a row of the table."""

    number: int
    name: str
    runs: list[Run]

    @property
    def classes(self) -> list[str]:
        return list(self.runs[0].class_scores)

    @property
    def seeds(self) -> str:
        return ", ".join("unknown" if run.seed is None else str(run.seed) for run in self.runs)

    def score(self, name: str) -> Spread | None:
        return Spread.of(run.scores.get(name) for run in self.runs)

    def class_score(self, class_name: str, name: str) -> Spread | None:
        return Spread.of(run.class_scores.get(class_name, {}).get(name) for run in self.runs)

    def condition(self, heading: str) -> str:
        return " and ".join(dict.fromkeys(run.conditions[heading] for run in self.runs))


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _recipe(run: Run) -> Hashable:
    """What runs must share to be pooled. A config's name is not enough, given `--cfg-options`."""
    conditions = [item for item in run.conditions.items() if item[0] not in _SPEED_CONDITIONS]
    return run.config, frozenset((run.settings or {}).items()), tuple(conditions)


def pool(runs: Sequence[Run]) -> list[RunGroup]:
    """Group the runs that differ only by seed, ordered by test set and then by falling mIoU."""
    pools = [
        seeds
        for alike in grouped(runs, lambda run: run.test_set)
        for seeds in sorted(
            grouped(alike, _recipe), key=lambda seeds: -mean(r.scores["mIoU"] or 0 for r in seeds)
        )
    ]
    uses = Counter(seeds[0].config for seeds in pools)

    def name(run: Run) -> str:
        return f"{run.config} ({run.label})" if uses[run.config] > 1 else run.config

    return [RunGroup(number, name(seeds[0]), seeds) for number, seeds in enumerate(pools, 1)]


def differing_conditions(networks: Sequence[RunGroup]) -> list[str]:
    runs = [run for network in networks for run in network.runs]
    return [key for key in runs[0].conditions if len({run.conditions[key] for run in runs}) > 1]


def flags(networks: Sequence[RunGroup]) -> list[str]:
    """Return a warning for each way in which the runs are not comparable."""
    found = []
    for heading in differing_conditions(networks):
        each = (
            f"{alike[0].condition(heading)} ({', '.join(f'#{row.number}' for row in alike)})"
            for alike in grouped(networks, methodcaller("condition", heading))
        )
        moved = ", which moves the FPS" if heading in _SPEED_CONDITIONS else ""
        found.append(f"{heading} differs{moved}: {'; '.join(each)}.")
    if len({network.runs[0].test_set for network in networks}) > 1:
        found.append("The runs were not all scored on the same labels, so not all scores compare.")
    for first, *namesakes in grouped(networks, lambda network: network.runs[0].config):
        found += filter(None, (_other_settings(first, other) for other in namesakes))
    for network in networks:
        if len({run.seed for run in network.runs}) < len(network.runs):
            found.append(f"{network.name} repeats a seed ({network.seeds}), which shrinks its SD.")
        if network.runs[1:] and network.runs[0].settings is None:
            found.append(f"{network.name} is pooled by name alone: its configs were not found.")
    return found


def _other_settings(first: RunGroup, second: RunGroup) -> str | None:
    ours, theirs = first.runs[0].settings, second.runs[0].settings
    if ours is None or theirs is None or ours == theirs:
        return None
    keys = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    # A part that is switched off is one setting on one side, and all its own on the other.
    keys = [key for key in keys if not any(key.startswith(f"{outer}.") for outer in keys)]
    listed = first_few(keys, _MOST_SETTINGS_NAMED)
    return f"{first.name} and {second.name} are not pooled: they differ in {listed}."
