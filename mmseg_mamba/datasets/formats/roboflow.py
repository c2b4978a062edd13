"""Roboflow's masks: each split's folder has its images, their `_mask.png` and `_classes.csv`."""

import csv
from pathlib import Path

from ...utils.errors import InputError
from ..legend.declared import Legend
from .layout import Layout, as_splits, read_text, split_of_folder
from .paired import pair_files


def recognise(root: Path) -> Layout | None:
    tables = [*root.glob("_classes.csv"), *sorted(root.glob("*/_classes.csv"))]
    if not tables:
        return None
    names: dict[int, str] = {}
    for path in tables:
        lines = csv.reader(read_text(path).splitlines(), skipinitialspace=True)
        header, *rows = [row for row in lines if "".join(row).strip()] or [[]]
        if not header or header[0].strip().lower() != "pixel value":
            raise InputError(
                f"{path} lists no pixel values. Export the project as semantic segmentation masks."
            )
        for value, *name in rows:
            own = ", ".join(name).strip(", ")
            if not value.strip().isdecimal() or names.setdefault(int(value), own) != own:
                raise InputError(
                    f"{path} has the row {value},{own}, which is no new pixel value with its class."
                )
    values: dict[str, list[int]] = {}
    for number in sorted(names):
        values.setdefault(names[number], []).append(number)
    splits = as_splits(
        (split_of_folder(path, root), pair_files(path.parent, path.parent, "_mask"))
        for path in tables
    )
    return Layout("Roboflow masks", splits, Legend(list(values), list(values.values())))
