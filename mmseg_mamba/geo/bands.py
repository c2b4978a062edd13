"""What bands are called, which are the same on another sensor, and which a reader is to take."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..utils.errors import InputError

SENTINEL_2, LANDSAT_8, LANDSAT_7 = "Sentinel-2", "Landsat 8-9", "Landsat 4-7"

# By rising wavelength, with the common names of STAC's electro-optical extension.
_SENSOR_BANDS = {
    SENTINEL_2: {
        "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "rededge1",
        "B6": "rededge2", "B7": "rededge3", "B8": "nir", "B8A": "nir08", "B9": "nir09",
        "B10": "cirrus", "B11": "swir16", "B12": "swir22",
    },
    LANDSAT_8: {
        "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "nir08", "B6": "swir16",
        "B7": "swir22", "B8": "pan", "B9": "cirrus", "B10": "lwir11", "B11": "lwir12",
    },
    LANDSAT_7: {
        "B1": "blue", "B2": "green", "B3": "red", "B4": "nir", "B5": "swir16", "B6": "lwir",
        "B7": "swir22", "B8": "pan",
    },
}  # fmt: skip
_SPELLINGS = {
    "nearinfrared": "nir", "nearir": "nir", "narrownir": "nir08", "nirnarrow": "nir08",
    "swir1": "swir16", "swir2": "swir22", "aerosol": "coastal", "coastalaerosol": "coastal",
    "watervapour": "nir09", "watervapor": "nir09", "panchromatic": "pan",
}  # fmt: skip
_COMMON = [*_SENSOR_BANDS[SENTINEL_2].values(), "rededge", "pan", "lwir", "lwir11", "lwir12"]
_STAND_INS = {"nir": "nir08", "nir08": "nir"}  # most sensors have only one of the two

_NUMBERED = re.compile(r"(?<![A-Za-z0-9])B0?(8A|[1-9]|1[0-2])(?![A-Za-z0-9])", re.IGNORECASE)
_NO_NAME = re.compile(r"(?i)((band|layer|channel|lyr)[ _.#]*\d*|\d*|undefined|gr[ae]y)")
_MISSIONS = {
    LANDSAT_8: r"\bL[CO]0?[89]\b|LANDSAT ?[89]|\bHLS L30\b",
    LANDSAT_7: r"\bL[ET]0[457]\b|LANDSAT ?[457]",
    SENTINEL_2: r"\bS2[A-D]?\b|SENTINEL ?2|\bMSIL[12]|\bHLS S30\b|\bT\d\d[C-X][A-Z]{2}\b",
}


def band_number(name: str) -> str | None:
    """Such as "B8", from "B08", "SR_B8" or "T33UUP_B08_10m"."""
    found = _NUMBERED.findall(name)
    return f"B{found[-1].upper()}" if found else None


def common_name(name: str, sensor: str | None) -> str | None:
    word = re.sub(r"[\W_]", "", name).casefold()
    word = _SPELLINGS.get(word, word)
    if word in _COMMON:
        return word
    return _SENSOR_BANDS.get(sensor or "", {}).get(band_number(name) or "")


def spectral_rank(name: str) -> tuple[int, str]:
    """Sorts numbered bands as their products do, and named ones by wavelength."""
    known = [*_SENSOR_BANDS[SENTINEL_2], *_COMMON]
    key = band_number(name) or common_name(name, None)
    return known.index(key) if key in known else len(known), name


def sensor_of(names: Sequence[str], clues: Iterable[str]) -> str | None:
    """From the bands that only one sensor has, or else from a scene's name and tags."""
    numbers = set(filter(None, map(band_number, names)))
    is_counted = list(names) == [f"B{n}" for n in range(1, len(names) + 1)]
    if not numbers:
        return None
    if "B8A" in numbers or ("B12" in numbers and not is_counted):
        return SENTINEL_2
    text = re.sub(r"[\W_]+", " ", " ".join([*clues, *names])).upper()
    if named := next((s for s, pattern in _MISSIONS.items() if re.search(pattern, text)), None):
        return named
    if re.search(r"\bSR B6\b|\bST B10\b", text):
        return LANDSAT_8
    if re.search(r"\bST B6\b", text) or ("SR B7" in text and {"B1", "B5"} <= numbers):
        return LANDSAT_7
    return SENTINEL_2 if "B8" in numbers and "B5" not in numbers else None


class BandNames(NamedTuple):
    names: tuple[str, ...]
    sensor: str | None = None

    @classmethod
    def of(cls, descriptions: Sequence[str | None], clues: Iterable[str]) -> "BandNames | None":
        """None unless each band has a name of its own that says more than its place does."""
        names = tuple((each or "").strip() for each in descriptions)
        if any(map(_NO_NAME.fullmatch, names)) or len(set(names)) < len(names):
            return None
        sensor = sensor_of(names, clues)
        if not sensor and [n.upper() for n in names] == [f"B{n + 1}" for n in range(len(names))]:
            return None
        return cls(names, sensor)

    @property
    def are_spectral(self) -> bool:
        return all(band_number(name) or common_name(name, None) for name in self.names)

    def place_of(self, name: str, sensor: str | None) -> int | None:
        """Where `sensor`'s band `name` is. A sensor that is not known is taken for the other."""
        wanted, number = common_name(name, sensor or self.sensor), band_number(name)
        own = [common_name(each, self.sensor or sensor) for each in self.names]
        searches: list[tuple[str | None, Sequence[str | None]]] = [(wanted, own)]
        if sensor is None or sensor == self.sensor:
            searches.insert(0, (name.casefold(), [each.casefold() for each in self.names]))
        if wanted is None:
            searches.append((number, list(map(band_number, self.names))))
        searches.append((_STAND_INS.get(wanted or ""), own))
        return next(
            (keys.index(key) for key, keys in searches if key and keys.count(key) == 1), None
        )

    def find(self, wanted: "BandNames", source: object) -> list[int]:
        """The index of each wanted band."""
        found = [self.place_of(name, wanted.sensor) for name in wanted.names]
        if missing := [n for n, index in zip(wanted.names, found, strict=True) if index is None]:
            described = [
                f"{n} ({c})" if (c := common_name(n, wanted.sensor)) not in (None, n) else n
                for n in missing
            ]
            raise InputError(
                f"{source} lacks the band(s) {', '.join(described)}; "
                f"it has {', '.join(self.names)}. "
                "If those are other names for them, give their numbers with --bands, or as 'bands' "
                "in dataset.yaml."
            )
        return [index for index in found if index is not None]

    def at(self, indices: Sequence[int]) -> "BandNames":
        return self._replace(names=tuple(self.names[index] for index in indices))


Band = int | str  # a number from 1, or a name


class BandRequest(NamedTuple):
    """Which of a file's bands to read, and how."""

    bands: Sequence[Band] | None = None  # None is all but alpha and quality flags
    band_count: int | None = None
    names: BandNames | None = None  # if the file has names too, these choose in place of `bands`
    scaled: bool = True  # obey the file's scale and offset
    nodata: float | None = None  # in place of the file's own, or of a fill; NaN is for none


ALL_BANDS = BandRequest()


def parse_bands(written: object) -> tuple[Band, ...] | None:
    """From numbers and names, either of which may be text."""
    if written is None:
        return None
    texts = [str(each).strip() for each in np.array(written, object).ravel()]
    return tuple(int(text) if re.fullmatch(r"[-+]?\d+", text) else text for text in texts)


def band_numbers(bands: Sequence[Band], count: int, source: object) -> list[int]:
    """`bands` of a source that has `count` of them, and no names."""
    numbers = [band for band in bands if isinstance(band, int)]
    if len(numbers) < len(bands):
        raise InputError(f"The bands of {source} have no names. Choose them by number, from 1.")
    if count == 1 and len(numbers) == 3 and max(numbers) <= 3:  # a grey photo among colour ones
        return [1, 1, 1]
    if max(numbers) > count or min(numbers) < 1:
        raise InputError(f"{source} has {count} band(s), but bands {numbers} are needed.")
    return numbers
