"""Keeps GDAL to local files. Several formats name other files, which may be addresses."""

import re
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from ..utils.errors import InputError
from ..utils.files import real_path

_REMOTE_DRIVERS = {
    "DAAS", "DERIVED", "ECRGTOC", "EEDA", "EEDAI", "GTI", "HTTP", "JPIPKAK", "KMLSUPEROVERLAY",
    "MAP", "MRF", "NGW", "OGCAPI", "PLMOSAIC", "PRF", "PostGISRaster", "STACIT", "STACTA", "WCS",
    "WMS", "WMTS",
}  # fmt: skip
_ADDRESS = re.compile(
    r"(?i)\b(?!file:)\w{2,}://|/vsi(curl|s3|gs|az|adls|oss|swift|hdfs|webhdfs)|^\s*<"
    rf"|^({'|'.join(_REMOTE_DRIVERS)}|PG):"
)
# For an address in some place that `referenced_files` does not know of. The proxy is no valid one.
OFFLINE = {"CPL_VSIL_CURL_ALLOWED_FILENAME": "none", "GDAL_HTTP_PROXY": "offline://"}


@cache
def local_drivers() -> list[str]:
    import rasterio

    with rasterio.Env() as gdal:
        return [name for name in gdal.drivers() if name not in _REMOTE_DRIVERS]


def _head(path: Path) -> bytes:
    """As much as GDAL reads to tell a file's format."""
    try:
        with path.open("rb") as file:
            return file.read(1024).partition(b"\0")[0]
    except OSError:
        return b""


def referenced_files(path: Path) -> list[Path]:
    """The files that a VRT reads, also through other VRTs. Raises if one is on the network."""
    found, pending = {real_path(path): path}, [path]
    while pending:
        vrt = pending.pop()
        head = _head(vrt)
        if vrt != path and re.search(
            rb"(?i)<(GDAL_WM|WCS_GDAL|WMT?S?_|Capabilities|TileMap)", head
        ):
            raise _remote(path, vrt.name)
        if b"<VRTDataset" not in head:
            continue
        try:
            elements = list(ElementTree.parse(vrt).iter())
        except ElementTree.ParseError as error:
            raise InputError(f"{vrt} can't be read as a VRT: {error}.") from None
        for element in elements:
            if element.tag.rpartition("}")[2].lower() not in ("sourcefilename", "sourcedataset"):
                continue
            name = (element.text or "").strip()
            if _ADDRESS.search(name):
                raise _remote(path, name)
            is_relative = {k.lower(): v for k, v in element.items()}.get("relativetovrt") == "1"
            source = vrt.parent / name if is_relative else Path(name)
            if source.is_file() and real_path(source) not in found:
                found[real_path(source)] = source
                pending.append(source)
    return list(found.values())[1:]


def _remote(path: Path, name: str) -> InputError:
    shown = re.sub(r"//[^/]*@|\?.*", "//", name).removesuffix("//")[:200]  # without any password
    return InputError(
        f"{path} refers to {shown}, which is on the network. Only local files are read: download "
        "the scene first, as with `gdal_translate`."
    )
