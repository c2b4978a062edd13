"""One piece of ground, written in the many ways in which a scene is delivered."""

import numpy as np
import rasterio
import rasterio.shutil

from .scenes import GRID, water_of

SIZE = 48, 64
LAKES = [(x, y, x + 8, y + 6) for x in range(2, 56, 16) for y in range(4, 44, 12)]
BANDS = ["B2", "B3", "B4", "B8", "B11", "B12"]
SPELLINGS = {
    "short": BANDS,
    "padded": ["B02", "B03", "B04", "B08", "B11", "B12"],
    "common": ["Blue", "green", "RED", "nir", "SWIR1", "swir22"],
    "landsat": [f"SR_B{number}" for number in range(2, 8)],
}
# Reflectance x 10,000. With 1000 more in each band, water would be land.
LAND, WATER = [900, 1200, 1400, 1500, 1250, 1100], [500, 600, 400, 200, 120, 100]
# The type, scale and offset.
ENCODINGS = {
    "counts": ("uint16", 1, 0),
    "signed": ("int16", 1, 0),
    "offset": ("uint16", 1, -1000),
    "reflectance": ("uint16", 1e-4, -0.1),
    "landsat": ("uint16", 2.75e-5, -0.2),
}
LANDSAT = "LC09_L2SP_190026_20240712_20240713_02_T1"


def ground(seed=0):
    """The values, `(bands, H, W)`, and where the water is. Both are even in blocks of 2x2."""
    water = water_of(LAKES, SIZE)
    noise = np.random.default_rng(seed).normal(0, 20, (6, SIZE[0] // 2, SIZE[1] // 2))
    level = np.where(water[..., None], WATER, LAND).transpose(2, 0, 1)
    return (level + noise.repeat(2, 1).repeat(2, 2)).round(), water


def encoded(values, encoding):
    dtype, scale, offset = ENCODINGS[encoding]
    return ((values / (1e4 if scale < 1 else 1) - offset) / scale).round().astype(dtype)


def write(path, bands, names=None, encoding="counts", mask=None, colours=None, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    profile = {"driver": "GTiff", **GRID, **profile}
    with rasterio.open(
        path, "w", height=height, width=width, count=count, dtype=bands.dtype, **profile
    ) as raster:
        if colours:
            raster.colorinterp = [rasterio.enums.ColorInterp[name] for name in colours]
        raster.write(bands)
        if names:
            raster.descriptions = names
        if (scaling := ENCODINGS[encoding][1:]) != (1, 0):
            raster.scales, raster.offsets = ([each] * count for each in scaling)
        if mask is not None:
            raster.write_mask(mask)
    return path


def write_coarse(path, band, **profile):
    transform = GRID["transform"] * rasterio.Affine.scale(2)
    return write(path, band[None, ::2, ::2], transform=transform, **profile)


def as_stack(folder, values, gap, random):
    """One file, in any order, spelling, encoding and format, with the `gap` marked in any way."""
    encoding, spelling = (random.choice(list(each)) for each in (ENCODINGS, SPELLINGS))
    marking = random.choice(["nodata", "three bands", "fill", "mask", "alpha"])
    formats = ["tif", "vrt"] + ["img", "jp2"] * (marking not in ("mask", "alpha"))
    suffix, order = random.choice(formats), random.permutation(6)
    bands, names = encoded(values, encoding)[order], [SPELLINGS[spelling][i] for i in order]
    profile = {"interleave": random.choice(["band", "pixel"]), "tiled": random.random() < 0.5}
    if marking == "mask":
        profile["mask"] = ~gap
    elif marking == "alpha":
        alpha = ~gap * random.choice([1, 255, 32767])
        bands, names = np.concatenate([bands, alpha[None].astype(bands.dtype)]), [*names, None]
        profile["colours"] = ["gray", *["undefined"] * 5, "alpha"]
    else:
        value = random.choice([0, -9999 if encoding == "signed" else 65535]).item()
        bands[: 3 if marking == "three bands" else 6, gap] = value
        profile["nodata"] = None if marking == "fill" else value
    path = write(folder / "scene.tif", bands, names, encoding, **profile)
    if suffix != "tif":
        options = {"quality": 100, "reversible": True} if suffix == "jp2" else {}
        driver = {"vrt": "VRT", "img": "HFA", "jp2": "JP2OpenJPEG"}[suffix]
        rasterio.shutil.copy(path, path.with_suffix(f".{suffix}"), driver=driver, **options)
    return path.with_suffix(f".{suffix}")


def as_safe(folder, values, gap):
    """Sentinel-2's Level 2A: the offset is in the metadata, and the gap is cloud."""
    root = folder / "S2B_MSIL2A_20240712T095549_N0510_R122_T33TWM_20240712T120000.SAFE"
    images, stem = root / "GRANULE/L2A_T33TWM/IMG_DATA", "T33TWM_20240712T095549"
    jp2 = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}
    for name, band in zip(SPELLINGS["padded"], encoded(values, "offset"), strict=True):
        if name < "B11":
            write(images / f"R10m/{stem}_{name}_10m.jp2", band[None], **jp2)
        write_coarse(images / f"R20m/{stem}_{name}_20m.jp2", band * (name >= "B11"), **jp2)
    write(images / f"R10m/{stem}_TCI_10m.jp2", np.ones((3, *SIZE), "uint8"), **jp2)
    classes = np.where(
        gap, np.resize([3, 3, 8, 8, 9, 9, 10, 10], SIZE), np.resize([4, 4, 6, 6], SIZE)
    )
    write_coarse(images / f"R20m/{stem}_SCL_20m.jp2", classes.astype("uint8"), **jp2)
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{n}">-1000</BOA_ADD_OFFSET>' for n in range(13))
    (root / "MTD_MSIL2A.xml").write_text(
        '<x><BOA_QUANTIFICATION_VALUE unit="none">10000</BOA_QUANTIFICATION_VALUE>'
        f'<AOT_QUANTIFICATION_VALUE unit="none">1000.0</AOT_QUANTIFICATION_VALUE>{offsets}</x>'
    )
    return root


def qa_pixel(gap):
    """Clear land and water; and fill, cloud, shadow and cirrus."""
    hidden, clear = np.resize([1, 22280, 23888, 54596], SIZE), np.resize([21824, 21952], SIZE)
    return np.where(gap, hidden, clear).astype("uint16")[None]


def as_landsat(folder, values, gap):
    root = folder / LANDSAT
    for name, band in zip(SPELLINGS["landsat"], encoded(values, "landsat"), strict=True):
        write(root / f"{LANDSAT}_{name}.TIF", band[None])
    write(root / f"{LANDSAT}_ST_B10.TIF", np.full((1, *SIZE), 44000, "uint16"))
    write(root / f"{LANDSAT}_QA_PIXEL.TIF", qa_pixel(gap), nodata=1)
    return root


def as_hls(folder, values, gap):
    root = folder / "HLS.S30.T33TWM.2024194T095549.v2.0"
    for name, band in zip(
        ["B02", "B03", "B04", "B8A", "B11", "B12"], values.astype("int16"), strict=True
    ):
        with rasterio.open(write(root / f"{root.name}.{name}.tif", band[None]), "r+") as raster:
            raster.update_tags(scale_factor="0.0001", add_offset="0.0")
    write(root / f"{root.name}.Fmask.tif", np.where(gap, 66, 96).astype("uint8")[None])
    return root


def as_band_files(folder, values, gap):
    """As from a STAC catalogue: named by colour, tagged, and on two grids."""
    for name, band in zip(SPELLINGS["common"], encoded(values, "reflectance") * ~gap, strict=True):
        path, tags = folder / f"scene/{name.lower()}.tif", {"encoding": "reflectance", "nodata": 0}
        write_coarse(path, band, **tags) if "swir" in path.stem else write(path, band[None], **tags)
    return folder / "scene"


def as_masked_band_files(folder, values, gap):
    for name, band in zip(BANDS, encoded(values, "counts"), strict=True):
        write(folder / f"scene/lake_{name}.tif", band[None], mask=~gap if name == "B3" else None)
    return folder / "scene"


PRODUCTS = as_safe, as_landsat, as_hls, as_band_files, as_masked_band_files
