"""Satellite products: folders with one file for each band, and metadata beside them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..utils.errors import InputError
from ..utils.files import real_path
from .bands import LANDSAT_7, LANDSAT_8, band_number, common_name, sensor_of, spectral_rank
from .clouds import quality_kind
from .rasters import open_raster

_SUFFIXES = (".tif", ".tiff", ".jp2", ".img")
_BAND_FILE = re.compile(
    r"(?i)(?:(?P<product>.*?)[-_. ])??"
    r"(?P<band>(?:S[RT]_)?(?:B|band_?)\d\d?A?|QA_PIXEL|[a-z]{3,}\d{0,2})"
    r"(?:[-_](?P<metres>\d\d)m)?(?:_\(Raw\))?"
)
_SENTINEL_2_ORDER = [
    "B1",
    "B2",
    "B3",
    "B4",
    "B5",
    "B6",
    "B7",
    "B8",
    "B8A",
    "B9",
    "B10",
    "B11",
    "B12",
]  # of its `band_id`
_LANDSAT_LEVEL_2 = {"SR": (2.75e-5, -0.2), "ST": (0.00341802, 149.0)}  # all of Collection 2


class Product(NamedTuple):
    path: Path  # its folder; or, if that holds several, the folder and the product's name
    name: str
    bands: dict[str, Path]  # in the sensor's order, with any band of quality flags last

    @property
    def sensor(self) -> str | None:
        return sensor_of(list(self.bands), [self.name, self.path.absolute().name])

    def metadata_file(self) -> Path | None:
        first = next(iter(self.bands.values())).absolute()
        landsat = f"{self.name}_MTL".lower()
        found = [each for each in first.parent.iterdir() if each.stem.lower() == landsat]
        if "IMG_DATA" in first.parts:
            found += [each for above in first.parents[:5] for each in above.glob("MTD_MSIL*.xml")]
        return min(found, default=None)

    def scaling(self) -> dict[str, tuple[float, float]]:
        """The scale and offset of the bands that the product's metadata, or its name, gives."""
        path = self.metadata_file()
        text = path.read_text("utf-8", "replace") if path else ""
        found = {}
        for band in self.bands:
            number = band_number(band)
            if number and (one := _value(text, r"<(?:BOA_)?QUANTIFICATION_VALUE[^>]*")):
                place = _SENTINEL_2_ORDER.index(number)
                added = _value(text, rf'_ADD_OFFSET band_id="{place}"') or 0
                found[band] = 1 / one, added / one
            elif band[:3].upper() in ("SR_", "ST_") and re.search(r"_L2S[PR]_.*_02_", self.name):
                found[band] = _LANDSAT_LEVEL_2[band[:2].upper()]
            elif number and (scale := _value(text, rf"REFLECTANCE_MULT_BAND_{number[1:]}\b")):
                found[band] = scale, _value(text, rf"REFLECTANCE_ADD_BAND_{number[1:]}\b") or 0
        return found

    @property
    def nodata(self) -> float | None:
        """Of files that don't say. Both missions fill with 0."""
        return 0 if self.metadata_file() or self.sensor in (LANDSAT_7, LANDSAT_8) else None


def _value(metadata: str, key: str) -> float | None:
    """The first number that follows `key`, in XML, JSON or Landsat's text."""
    found = re.search(rf'{key}["\s:=>]+([-+]?[\d.]+(?:[eE][-+]?\d+)?)', metadata)
    return float(found[1]) if found else None


def is_granule_tree(folder: Path) -> bool:
    """Whether all that lies below `folder` is one Sentinel-2 product."""
    return (folder / "R10m").is_dir() or len(list(folder.glob("GRANULE/*/IMG_DATA"))) == 1


def products_in(folder: Path) -> list[Product]:
    """The products whose band files lie in `folder` itself, or in its Sentinel-2 subfolders."""
    files: Iterable[Path] = folder.iterdir()
    if is_granule_tree(folder):
        files = [*folder.glob("R??m/*"), *folder.glob("GRANULE/*/IMG_DATA/**/*")]
    groups: dict[str, list[tuple[int, str, Path]]] = defaultdict(list)
    for path in files:
        found = path.suffix.lower() in _SUFFIXES and _BAND_FILE.fullmatch(path.stem)
        if found and path.name[0] != ".":
            band = re.sub(r"(?i)band_?", "B", found["band"])
            if band_number(band) or common_name(band, None) or quality_kind(band):
                groups[found["product"] or ""].append((int(found["metres"] or 0), band, path))
    products = []
    for name, entries in sorted(groups.items()):
        finest = {band: path for _, band, path in sorted(entries, reverse=True)}
        bands = {band: finest[band] for band in sorted(finest, key=spectral_rank)}
        spectral = [path for band, path in bands.items() if not quality_kind(band)]
        if len(spectral) > 1 and _are_bands_of_one_ground(spectral):
            products.append(Product(folder / (name or folder.absolute().name), name, bands))
    return [products[0]._replace(path=folder)] if len(products) == 1 else products


def _are_bands_of_one_ground(files: list[Path]) -> bool:
    """Or else "B1" and "B2" may be two squares of a map, or two photos."""
    extents = []
    for path in files[:3]:
        try:
            with open_raster(path) as raster:
                if raster.count != 1 or raster.transform.is_identity:
                    return False
                extents.append(raster.bounds)
        except InputError:  # opening the product reports it
            continue
    centres = [((e.left + e.right) / 2, (e.top + e.bottom) / 2) for e in extents]
    return all(
        min(e.left, e.right) < x < max(e.left, e.right)
        and min(e.top, e.bottom) < y < max(e.top, e.bottom)
        for e in extents[:1]
        for x, y in centres
    )


def product_at(path: Path) -> Product | None:
    """The product that `products_in` gave this path."""
    folder = path if path.is_dir() else path.parent
    if path.is_file() or not folder.is_dir():
        return None
    return next((product for product in products_in(folder) if product.path == path), None)


def scene_stem(path: Path) -> str:
    """A scene's name in outputs and in `{stem}`. A product's name may hold dots."""
    if not path.is_dir() and (path.is_file() or path.is_symlink()):
        return path.stem
    name = real_path(path).name if path.name in ("", "..") else path.name
    return re.sub(r"(?i)\.SAFE$", "", name)
