"""From each image's prediction to the scores of a split, its folders and its groups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any

import numpy as np

from ..utils.errors import InputError
from .confusion import confusion_matrix, scores
from .obstacles import ObstacleCounts, count_obstacles, obstacle_scores, read_panoptic

_NORMAL_CONDITIONS = ("normal", "day", "daylight", "clear")
_NO_GROUP = "(none)"


@dataclass(frozen=True)
class ImageCounts:
    """One image's counts."""

    matrix: np.ndarray
    folder: str
    group: str
    obstacles: ObstacleCounts | None
    is_lars: bool


@dataclass(frozen=True)
class Scorer:
    """Scores predictions of `classes`.

    Args:
        obstacles: Ask for LaRS's scores. On LaRS itself they are always asked for.
        reference: The group of normal conditions. Default: one so named, else the best.
        adverse_share: The weight `p` of the other groups in the cross-domain mIoU.
    """

    classes: Sequence[str]
    obstacles: bool = False
    reference: str | None = None
    adverse_share: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.adverse_share <= 1:
            raise InputError(f"adverse_share must be from 0 to 1, not {self.adverse_share}.")

    def tally(
        self, labels: np.ndarray, predicted: np.ndarray, info: Mapping[str, Any]
    ) -> ImageCounts:
        """`info` is the dataset's record of the image."""
        source, sample = info.get("seg_map_path", "A mask"), info.get("sample")
        matrix = confusion_matrix(labels, predicted, len(self.classes), source)
        counts = None
        if sample is not None and sample.panoptic is not None:
            counts = count_obstacles(predicted, labels, *read_panoptic(sample.panoptic))
        group, is_lars = sample.group if sample else "", bool(info.get("submission_palette"))
        return ImageCounts(matrix, info.get("folder", ""), group, counts, is_lars)

    def summarise(self, tallies: Sequence[ImageCounts]) -> dict[str, Any]:
        """All images' `scores`, with `folders`, `groups`, `robustness`, `obstacles`, `notes`."""
        matrix = np.sum([tally.matrix for tally in tallies], 0)
        if not matrix.any():
            raise InputError("Every pixel of the split is ignored, so nothing can be scored.")
        report = scores(matrix, self.classes)
        report["folders"] = self._parts(tallies, lambda tally: tally.folder)
        report["groups"] = self._parts(tallies, lambda tally: tally.group or _NO_GROUP)
        report["robustness"] = self._robustness(report["groups"])
        report["obstacles"], report["notes"] = None, []
        frames = [tally.obstacles for tally in tallies if tally.obstacles is not None]
        if len(frames) == len(tallies):
            report["obstacles"] = obstacle_scores(frames, report["mIoU"])
        elif self.obstacles or any(tally.is_lars for tally in tallies):
            report["notes"].append(
                "The LaRS obstacle scores need panoptic labels (LaRS's panoptic_masks/), which "
                f"{len(tallies) - len(frames)} of the {len(tallies)} images lack."
            )
        return report | {"confusion_matrix": matrix.tolist()}

    def _parts(
        self, tallies: Sequence[ImageCounts], name_of: Callable[[ImageCounts], str]
    ) -> dict[str, Any]:
        parts: dict[str, list[np.ndarray]] = {}
        for tally in tallies:
            parts.setdefault(name_of(tally), []).append(tally.matrix)
        totals = {name: np.sum(own, 0) for name, own in parts.items() if len(parts) > 1}
        return {
            name: {"images": len(parts[name]), **scores(matrix, self.classes)}
            | {"confusion_matrix": matrix.tolist()}
            for name, matrix in totals.items()
        }

    def _robustness(self, groups: Mapping[str, Any]) -> dict[str, Any] | None:
        """The worst drop in mIoU, and HybridSeg's Eq. 51, which is on the foreground's."""
        found = {name: part["mIoU"] for name, part in groups.items() if part["mIoU"] is not None}
        if len(found) < 2:
            return None
        if self.reference not in (None, *found):
            raise InputError(f"The reference {self.reference!r} is none of the groups {[*found]}.")
        named = (name for name in found if name.lower() in _NORMAL_CONDITIONS)
        reference = self.reference or next(named, max(found, key=found.__getitem__))
        normal = found.pop(reference)
        worst = min(found, key=found.__getitem__)
        usual = groups[reference]["ForegroundMIoU"]
        adverse = [each for name in found if (each := groups[name]["ForegroundMIoU"]) is not None]
        across = None
        if usual is not None and adverse:
            across = usual + self.adverse_share * (mean(adverse) - usual)
        return {
            "reference": reference,
            "worst": worst,
            "worst_drop": normal - found[worst],
            "adverse_share": self.adverse_share,
            "cross_domain_mIoU": across,
        }
