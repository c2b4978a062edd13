"""CVAT's masks: Pascal VOC's layout, with each class's colour in `labelmap.txt`."""

import re
from pathlib import Path

from ...utils.errors import InputError
from ..legend.declared import Legend
from . import voc
from .layout import Layout, read_text

_ENTRY = re.compile(r"(.+?):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(:.*)?")


def recognise(root: Path) -> Layout | None:
    path = root / "labelmap.txt"
    if not path.is_file() or (layout := voc.recognise(root)) is None:
        return None
    colours: dict[str, list[int]] = {}
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if not line or line[0] == "#":
            continue
        found = _ENTRY.fullmatch(line)
        if found is None or max(rgb := [int(found[i]) for i in (2, 3, 4)]) > 255:
            raise InputError(
                f"{path}, line {number}: expected a name and a colour, as in water:0,0,255::"
            )
        if rgb in colours.values():
            raise InputError(f"{path}, line {number}: another class has this colour too.")
        colours[found[1].strip()] = rgb
    if len(colours) < 2:
        raise InputError(f"{path} has fewer than two classes.")
    names = sorted(colours, key=lambda name: name != "background")
    legend = Legend(names, [[f"#{bytes(colours[name]).hex().upper()}"] for name in names])
    return layout._replace(
        name="CVAT masks", legend=legend, palette=[colours[name] for name in names]
    )
