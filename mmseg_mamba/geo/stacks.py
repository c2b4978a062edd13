"""Opens a scene as one raster, whether its bands lie in one file, in its pages or in many files."""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ..utils.errors import InputError
from ..utils.jpeg import decode_jpeg
from .bands import common_name
from .clouds import quality_kind
from .grid import Grid
from .local import referenced_files
from .maps import place
from .products import Product, product_at
from .rasters import bands_with_masks, open_raster, open_subdataset
from .scaling import UNSCALED, scaling_of

SENSOR_TAG = "sensor"

_MOST_BANDS, _MOST_VALUES_AT_ONCE = 512, 2**29


class _Layer(NamedTuple):
    raster: Any
    band: int
    name: str | None
    scaling: tuple[float, float]
    nodata: float | None


def scene_files(path: Path) -> list[Path]:
    """All on which a scene's content depends, with world files, masks and metadata."""
    product = product_at(path)
    rasters = list(product.bands.values()) if product else [path, *referenced_files(path)]
    files = [*rasters, product.metadata_file() if product else path.with_suffix(".prj")]
    for each in rasters if product else [path]:
        with open_raster(each) as raster:
            files += map(Path, raster.files)
    return [file for file in files if file is not None and file.is_file()]


@contextmanager
def open_stack(path: Path) -> Iterator[tuple[Any, list[Any]]]:
    """The scene as one open raster, and some of the files that are decoded to read it."""
    with ExitStack() as stack:
        if product := product_at(path):
            layers = _product_layers(product, stack)
            raster = stack.enter_context(_stacked(layers, path, product.sensor))
            yield raster, [layer.raster for layer in layers]
            return
        raster = stack.enter_context(open_raster(path))
        if raster.driver == "SENTINEL2":  # which knows nothing of the offset
            raise InputError(f"{path} is a Sentinel-2 product: give its unpacked .SAFE folder.")
        if raster.driver == "VRT":
            yield raster, list(_first_sources(path, stack)) or [raster]
        elif (pixels := _as_any_photo(raster, path)) is not None:
            copy = stack.enter_context(in_memory(pixels, Grid.of(raster), raster.nodata))
            yield copy, [copy]
        elif shape := _shape_with_rows_as_pages(raster):
            copy = stack.enter_context(in_memory(_from_row_pages(raster, path, shape)))
            yield copy, [copy]
        elif layers := _subdataset_layers(raster, path, stack):
            yield stack.enter_context(_stacked(layers, path, None)), [layers[0].raster]
        else:
            yield raster, [raster]


def _first_sources(vrt: Path, stack: ExitStack) -> Iterator[Any]:
    for source in [each for each in referenced_files(vrt) if each.suffix.lower() != ".vrt"][:3]:
        try:
            yield stack.enter_context(open_raster(source))
        except InputError:  # a raw band's file is no raster of its own
            continue


def _product_layers(product: Product, stack: ExitStack) -> list[_Layer]:
    stated, fill, layers = product.scaling(), product.nodata, []
    for name, path in product.bands.items():
        raster = stack.enter_context(open_raster(path))
        scaling = scaling_of(raster, 1)
        if scaling == UNSCALED:
            scaling = stated.get(name, scaling)
        nodata = fill if raster.nodata is None and not quality_kind(name) else raster.nodata
        layers.append(_Layer(raster, 1, name, scaling, nodata))
    return layers


def _subdataset_layers(raster: Any, path: Path, stack: ExitStack) -> list[_Layer]:
    """The bands of a TIFF's pages or of a container's variables; none if it has its own."""
    names = [name for key, name in raster.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    if raster.count > 1 or (raster.count and (raster.driver != "GTiff" or not names)):
        return []
    if not 0 < len(names) <= _MOST_BANDS:
        raise InputError(f"{path} holds {len(names)} images, and so is not one scene.")
    parts = {name: stack.enter_context(open_subdataset(name, path)) for name in names}
    # A smaller one is a thumbnail, or a list of coordinates.
    largest = max((part.shape for part in parts.values()), key=np.prod)
    layers = []
    for name, part in parts.items():
        variable = None if raster.count else name.replace("/", ":").rpartition(":")[2]
        for band in part.indexes if part.shape == largest else ():
            own = part.descriptions[band - 1] or (variable if part.count == 1 else None)
            layers.append(
                _Layer(part, band, own, scaling_of(part, band), part.nodatavals[band - 1])
            )
    return layers if len(layers) > raster.count else []


def _shape_with_rows_as_pages(raster: Any) -> list[int] | None:
    """tifffile saves an array of (height, width, many bands) with a page for each row."""
    try:
        shape = json.loads(raster.tags()["TIFFTAG_IMAGEDESCRIPTION"])["shape"]
    except (KeyError, TypeError, ValueError):
        return None
    is_paged = raster.count == 1 and len(shape) == 3 and tuple(shape[1:]) == raster.shape
    return shape if is_paged and shape[2] < shape[0] else None


def _from_row_pages(raster: Any, path: Path, shape: Sequence[int]) -> np.ndarray:
    if np.prod(shape) > _MOST_VALUES_AT_ONCE:
        raise InputError(f"{path} has a page for each row, and is too large for that.")
    pixels = np.empty(shape, raster.dtypes[0])
    for number, row in enumerate(pixels, 1):
        with open_subdataset(f"GTIFF_DIR:{number}:{path.absolute()}", path) as page:
            row[:] = page.read(1)
    return pixels.transpose(2, 0, 1)


def _as_any_photo(raster: Any, path: Path) -> np.ndarray | None:
    """A JPEG's bands as they are without a world file; GDAL's decoder gives other colours."""
    is_small = raster.count * raster.height * raster.width <= _MOST_VALUES_AT_ONCE
    if raster.driver != "JPEG" or not is_small or bands_with_masks(raster, [1]):
        return None
    pixels = decode_jpeg(path, path.read_bytes(), "GRAY" if raster.count == 1 else "RGB")
    return None if pixels is None else pixels.transpose(2, 0, 1)


@contextmanager
def in_memory(
    bands: np.ndarray, grid: Grid | None = None, nodata: float | None = None
) -> Iterator[Any]:
    """A raster of `(bands, H, W)`, which is open for changes."""
    import rasterio

    count, height, width = bands.shape
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with rasterio.open(
        "", "w+", "MEM", width, height, count, dtype=bands.dtype, nodata=nodata
    ) as raster:
        if grid is not None:
            place(raster, grid)
        raster.write(bands)
        yield raster


def _add(parent: Any, tag: str, text: object = None, **attributes: object) -> Any:
    child = ElementTree.SubElement(parent, tag, {k: str(v) for k, v in attributes.items()})
    child.text = None if text is None else str(text)
    return child


@contextmanager
def _stacked(layers: Sequence[_Layer], path: Path, sensor: str | None) -> Iterator[Any]:
    """A VRT on the finest grid. A coarser band's pixels are repeated, so no value is invented."""
    import rasterio

    # A panchromatic band is finer than all that a model reads.
    colours = [layer for layer in layers if common_name(layer.name or "", sensor) != "pan"]
    grid = Grid.of(max(colours or layers, key=lambda layer: layer.raster.width).raster)
    root = ElementTree.Element(
        "VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height)
    )
    if grid.is_placed and not grid.is_warped:
        _add(root, "SRS", grid.crs and grid.crs.to_wkt())
        _add(root, "GeoTransform", ", ".join(map(repr, grid.transform.to_gdal())))
    if sensor:
        _add(_add(root, "Metadata"), "MDI", sensor, key=SENSOR_TAG)
    for number, (raster, index, name, (scale, offset), nodata) in enumerate(layers, 1):
        own = Grid.of(raster)
        left, top, right, bottom = 0, 0, grid.width, grid.height
        if own.is_placed and not own.is_warped:
            if own.crs != grid.crs:
                raise InputError(f"The bands of {path} are in different CRSs, such as {name}.")
            corners = np.array([0, own.width]), np.array([0, own.height])
            (left, right), (top, bottom) = np.round(grid.from_grid(own, *corners), 6).tolist()
        kind = rasterio.dtypes.typename_fwd[rasterio.dtypes.dtype_rev[raster.dtypes[index - 1]]]
        band = _add(root, "VRTRasterBand", dataType=kind, band=number)
        facts = {"Description": name, "NoDataValue": nodata, "Scale": scale, "Offset": offset}
        for tag in (tag for tag in facts if facts[tag] is not None):
            _add(band, tag, facts[tag])
        filled: dict[object, Any] = {index: band}
        if bands_with_masks(raster, [index]):
            filled[f"mask,{index}"] = _add(_add(band, "MaskBand"), "VRTRasterBand", dataType="Byte")
        for source_band, target in filled.items():
            source = _add(target, "SimpleSource")
            _add(source, "SourceFilename", raster.name, relativeToVRT=0)
            _add(source, "SourceBand", source_band)
            _add(source, "SrcRect", xOff=0, yOff=0, xSize=own.width, ySize=own.height)
            _add(source, "DstRect", xOff=left, yOff=top, xSize=right - left, ySize=bottom - top)
    with (
        rasterio.MemoryFile(ElementTree.tostring(root, "utf-8"), ext=".vrt") as memory,
        memory.open() as stacked,
    ):
        yield stacked
