"""The MMSeg dataset over one or more folders."""

import copy
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset, Compose
from mmseg.datasets.transforms import Resize
from mmseg.registry import DATASETS
from torch.utils.data import get_worker_info

from ..io.drawing import default_palette
from ..utils.errors import InputError
from .folder import Folder, open_folder
from .holdout import BY_LIKENESS, BY_NAME
from .legend.declared import Legend
from .transforms import AlignedResize, LoadBands, LoadLabels

_META_KEYS = (
    "sample",
    "folder",
    "submission_palette",
    "rgb",
)  # for the metric and the preprocessor

Roots = str | Sequence[str] | None


def open_folders(
    data_root: Roots,
    preset: str | None = None,
    legend: dict[str, Any] | None = None,
    held_out: str | None = BY_LIKENESS,
) -> list[Folder]:
    """Open the folders of a `FolderDataset` config."""
    if not data_root:
        raise InputError("This config names no data. Give a folder with --data.")
    roots = [Path(root) for root in ([data_root] if isinstance(data_root, str) else data_root)]
    if len({root.resolve() for root in roots}) < len(roots):
        raise InputError(f"A data folder is given twice: {', '.join(map(str, roots))}.")
    return [
        open_folder(root, preset, Legend(**legend) if legend else None, held_out) for root in roots
    ]


def shared_class_names(folders: Sequence[Folder]) -> list[str]:
    names = list(folders[0].legend.names)
    for folder in folders[1:]:
        if list(folder.legend.names) != names:
            raise InputError(
                f"{folders[0].root} has the classes {names}, but {folder.root} has "
                f"{list(folder.legend.names)}. Folders that are joined need the same, in order."
            )
    return names


@DATASETS.register_module()
class FolderDataset(BaseDataset):
    """Images and masks as `dataset.yaml` describes them, for `LoadBands` and `LoadLabels`.

    Args:
        data_root: A folder, or several to join.
        preset: The public dataset to read a folder as, if it has that dataset's layout.
        legend: `names`, `values` and `ignore`, for folders that don't declare their classes.
        cache_mb: Memory for keeping samples decoded (and resized), shared among the workers.
        labelled: Whether every image must have a mask.
        rgb: Keep three bands as RGB, which only `BandPreProcessor` understands. Training sets it.
        held_out: Marks the `val` split of a folder that has none. Training sets this too; without
            it, the split is by a hash of the names, as for models of format 1.
    """

    def __init__(
        self,
        data_root: Roots = None,
        split: str = "train",
        preset: str | None = None,
        legend: dict[str, Any] | None = None,
        cache_mb: int = 1024,
        labelled: bool = True,
        metainfo: dict[str, Any] | None = None,
        rgb: bool = False,
        held_out: str | None = BY_NAME,
        **mmengine_settings: Any,
    ) -> None:
        self.folders, self.split = open_folders(data_root, preset, legend, held_out), split
        self.labelled, self.rgb = labelled, rgb
        names = shared_class_names(self.folders)
        layout = self.folders[0].layout
        own = layout.palette if layout and layout.legend and layout.legend.names == names else None
        metainfo = {"palette": own or default_palette(names), **(metainfo or {}), "classes": names}
        super().__init__(metainfo=metainfo, serialize_data=False, **mmengine_settings)
        steps = self.pipeline.transforms
        unvarying = (LoadBands, LoadLabels, Resize, AlignedResize)
        fixed = list(takewhile(lambda step: type(step) in unvarying, steps))
        self._load, self._augment = Compose(fixed), Compose(steps[len(fixed) :])
        self._cache: dict[int, dict[str, Any]] = {}
        self._cache_budget, self._cached_bytes = cache_mb * 2**20, 0

    def load_data_list(self) -> list[dict[str, Any]]:
        return [
            {
                "img_path": str(sample.image),
                **({"seg_map_path": str(sample.mask)} if sample.mask else {}),
                "submission_palette": folder.preset and folder.preset.submission_palette,
                "sample": sample,
                "folder": str(folder.root),
                "bands": folder.spec.bands,
                "nodata": folder.spec.nodata,
                "legend": folder.legend,
                "rgb": self.rgb,
            }
            for folder in self.folders
            for sample in folder.samples(self.split, self.labelled)
        ]

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """A shallow copy: MMEngine's deep one would copy the legend for every sample."""
        self.full_init()
        return {**self.data_list[idx], "sample_idx": idx % len(self.data_list), "seg_fields": []}

    def prepare_data(self, idx: int) -> Any:
        loaded = self._cache.get(idx) or self._load(self.get_data_info(idx))
        size = sum(value.nbytes for value in loaded.values() if isinstance(value, np.ndarray))
        worker = get_worker_info()
        budget = self._cache_budget / (worker.num_workers if worker else 1)
        if idx not in self._cache and self._cached_bytes + size <= budget:
            self._cache[idx] = loaded
            self._cached_bytes += size
        # Copied, since a later transform may work in place.
        item = self._augment({key: copy.copy(value) for key, value in loaded.items()})
        if item is not None and "data_samples" in item:
            item["data_samples"].set_metainfo({key: loaded[key] for key in _META_KEYS})
        return item
