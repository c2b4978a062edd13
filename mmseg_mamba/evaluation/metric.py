"""The metric for MMEngine's validation and test loops."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmseg.registry import METRICS

from ..io.drawing import output_name, write_prediction
from ..utils.labels import IGNORED
from .scorer import ImageCounts, Scorer

SCORER_SETTINGS = ("obstacles", "reference", "adverse_share")


@METRICS.register_module()
class ConfusionMetric(BaseMetric):
    """`Scorer` in MMEngine's loops, with names such as `mIoU` and `classes.water.IoU`.

    MMSeg's test script sets `output_dir`, where the masks then go, and `keep_results`, unused here.
    """

    default_prefix = ""

    def __init__(
        self,
        obstacles: bool = False,
        reference: str | None = None,
        adverse_share: float = 0.5,
        output_dir: str | None = None,
        keep_results: bool = False,
        collect_device: str = "cpu",
        prefix: str | None = None,
    ) -> None:
        super().__init__(collect_device, prefix)
        self.settings, self.output_dir = (obstacles, reference, adverse_share), output_dir

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.dataset_meta["classes"], *self.settings)

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            labels, predicted = (
                sample[key]["data"].cpu().long().numpy().reshape(sample[key]["data"].shape[-2:])
                for key in ("gt_sem_seg", "pred_sem_seg")
            )
            # One for each image, because MMEngine drops the repeats that pad a distributed split.
            self.results.append((self.scorer.tally(labels, predicted, sample), _loss_sum(sample)))
            if self.output_dir is not None:
                path = Path(self.output_dir, f"{output_name(sample)}.png")
                write_prediction(
                    path, predicted.astype(np.uint8), self.dataset_meta["palette"], sample
                )

    def compute_metrics(self, results: list[tuple[ImageCounts, float]]) -> dict[str, float]:
        tallies, losses = zip(*results, strict=True)
        report = self.scorer.summarise(tallies)
        for note in report["notes"]:
            print_log(note, "current")
        # MMEngine would average anything called a loss over the last ten validations.
        loss = sum(losses) / int(np.sum(report["confusion_matrix"]))
        return _numbers(report | ({"cross_entropy": loss} if math.isfinite(loss) else {}))


def _loss_sum(sample: Mapping[str, Any]) -> float:
    """The plain cross-entropy of the labelled pixels, which compares between any networks."""
    if "seg_logits" not in sample:
        return math.nan
    logits = sample["seg_logits"]["data"].float()
    labels = sample["gt_sem_seg"]["data"].to(logits.device).long().view(1, *logits.shape[1:])
    if len(logits) == 1:  # MMSeg has made this one a probability
        logits = torch.cat([1 - logits, logits]).clamp(min=1e-7).log()
    return float(F.cross_entropy(logits[None], labels, ignore_index=IGNORED, reduction="sum"))


def _numbers(report: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    flat: dict[str, float] = {}
    for name, value in report.items():
        if name in ("folders", "groups"):
            value = {Path(part).name: {"mIoU": found["mIoU"]} for part, found in value.items()}
        if isinstance(value, Mapping):
            flat |= _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, int | float):
            flat[prefix + name] = value
    return flat
