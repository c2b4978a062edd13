from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmseg.registry import METRICS

from ..datasets.drawing import write_png
from .confusion import confusion_matrix, scores


@METRICS.register_module()
class ConfusionMetric(BaseMetric):
    """Our scores in MMEngine's loops: `mIoU` and the rest, and `<class>.IoU` and the rest.

    MMSeg's test script sets `output_dir`, where the masks then go, and `keep_results`, unused here.
    """

    default_prefix = ""

    def __init__(
        self,
        output_dir: str | None = None,
        keep_results: bool = False,
        collect_device: str = "cpu",
        prefix: str | None = None,
    ) -> None:
        super().__init__(collect_device, prefix)
        self.output_dir = output_dir

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        classes = len(self.dataset_meta["classes"])
        for sample in data_samples:
            labels, predicted = (
                sample[key]["data"].cpu().long().numpy().reshape(sample[key]["data"].shape[-2:])
                for key in ("gt_sem_seg", "pred_sem_seg")
            )
            source = sample.get("seg_map_path", "A mask")
            # One for each image, because MMEngine drops the repeats that pad a distributed split.
            self.results.append(confusion_matrix(labels, predicted, classes, source))
            if self.output_dir is not None:
                name = (
                    sample["sample"].name if "sample" in sample else Path(sample["img_path"]).stem
                )
                path = Path(self.output_dir, f"{name}.png")
                write_png(path, predicted.astype(np.uint8), self.dataset_meta["palette"])

    def compute_metrics(self, results: list[np.ndarray]) -> dict[str, float]:
        found = scores(np.sum(results, 0), self.dataset_meta["classes"])
        for name, of_class in found.pop("classes").items():
            found |= {f"{name}.{score}": value for score, value in of_class.items()}
        return {name: value for name, value in found.items() if value is not None}
