"""Where a raster lies, and how much ground its pixels cover."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError

Window = tuple[slice, slice]  # rows, columns

_WGS84_RADIUS, _WGS84_ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3
_LATTICE = 33


def ranges(window: Window) -> tuple[tuple[int, int], ...]:
    """A window as rasterio takes it."""
    return tuple((span.start, span.stop) for span in window)


def shape_of(window: Window) -> tuple[int, int]:
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def shifted(window: Window, by: Window, times: int = 1) -> Window:
    """`window`, moved by the other's corner."""
    rows, columns = (
        slice(own.start + times * other.start, own.stop + times * other.start)
        for own, other in zip(window, by, strict=True)
    )
    return rows, columns


@dataclass(frozen=True)
class Grid:
    """`crs` and `transform` are rasterio's.

    On a scene that `is_warped`, `transform` leads only to the whole scene's pixels, and its control
    points or its rational polynomial coefficients lead on from there.
    """

    height: int
    width: int
    crs: Any
    transform: Any
    gcps: tuple[Any, ...] = field(default=(), compare=False)
    rpcs: Any = field(default=None, compare=False)
    is_warped: bool = False

    @classmethod
    def of(cls, raster: Any) -> "Grid":
        grid = cls(raster.height, raster.width, raster.crs, raster.transform, rpcs=raster.rpcs)
        if not raster.transform.is_identity:
            return grid if grid.crs else replace(grid, crs=_crs_beside(Path(raster.name)))
        gcps, crs = raster.gcps
        if len(gcps) >= 3:
            return replace(grid, crs=crs, gcps=tuple(gcps), is_warped=True)
        if raster.rpcs:
            from rasterio.crs import CRS

            return replace(grid, crs=CRS.from_epsg(4326), is_warped=True)
        return grid

    @property
    def is_placed(self) -> bool:
        return self.crs is not None or self.is_warped or not self.transform.is_identity

    def placement(self) -> dict[str, Any]:
        """What a rasterio dataset needs to lie on this grid, which must not be thinned."""
        left, top = self.transform.c, self.transform.f
        if self.gcps:
            moved = [type(p)(p.row - top, p.col - left, p.x, p.y, p.z) for p in self.gcps]
            return {"gcps": (moved, self.crs or {})} | (
                {"rpcs": self.rpcs} if self.rpcs and not left + top else {}
            )
        if self.is_warped:
            offsets = {"line_off": self.rpcs.line_off - top, "samp_off": self.rpcs.samp_off - left}
            return {"rpcs": type(self.rpcs)(**self.rpcs.to_dict() | offsets)}
        found = {"crs": self.crs, "rpcs": self.rpcs}
        found["transform"] = None if self.transform.is_identity else self.transform
        return {name: value for name, value in found.items() if value}

    def part(self, window: Window) -> "Grid":
        rows, columns = window
        a, b, _, d, e, _ = self.transform[:6]
        x, y = _apply(self.transform, columns.start, rows.start)
        return replace(
            self,
            height=rows.stop - rows.start,
            width=columns.stop - columns.start,
            transform=type(self.transform)(a, b, x, d, e, y),
            rpcs=self.rpcs if self.is_warped else None,
        )

    def around(self, columns: Any, rows: Any) -> Window | None:
        """Our pixels within the bounds of these positions, if there are any."""
        spans = [
            slice(max(math.floor(np.min(at) + 1e-6), 0), min(math.ceil(np.max(at) - 1e-6), side))
            for at, side in ((rows, self.height), (columns, self.width))
        ]
        return (spans[0], spans[1]) if all(span.start < span.stop for span in spans) else None

    def thinned(self, shape: tuple[int, int] | None) -> "Grid":
        """The same ground in `shape` pixels."""
        height, width = shape or (self.height, self.width)
        a, b, c, d, e, f = self.transform[:6]
        across, down = self.width / width, self.height / height
        transform = type(self.transform)(a * across, b * down, c, d * across, e * down, f)
        return replace(self, height=height, width=width, transform=transform)

    def to_world(self, columns: Any, rows: Any) -> tuple[Any, Any]:
        x, y = _apply(self.transform, columns, rows)
        if not self.is_warped:
            return x, y
        with self._warp() as warp:
            moved = warp.xy(np.ravel(y), np.ravel(x), self._ground_level(x), offset="ul")
        return np.reshape(moved[0], np.shape(x)), np.reshape(moved[1], np.shape(x))

    def from_world(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Columns and rows."""
        if self.is_warped:
            with self._warp() as warp:
                rows, columns = warp.rowcol(
                    np.ravel(x), np.ravel(y), self._ground_level(x), op=np.positive
                )
            x, y = np.reshape(columns, np.shape(x)), np.reshape(rows, np.shape(x))
        return _apply(~self.transform, x, y)

    def _warp(self) -> Any:
        from rasterio.transform import GCPTransformer, RPCTransformer

        if self.gcps:
            return GCPTransformer(self.gcps)
        return RPCTransformer(self.rpcs, RPC_PIXEL_ERROR_THRESHOLD="1e-5")

    def _ground_level(self, like: Any) -> np.ndarray:
        return np.full(np.size(like), 0.0 if self.gcps else self.rpcs.height_off)

    def from_grid(self, other: "Grid", columns: Any, rows: Any) -> tuple[Any, Any]:
        """`other`'s pixel positions as ours."""
        if self.is_warped and self._warp_key() == other._warp_key():  # whose inverse is inexact
            return _apply(~self.transform, *_apply(other.transform, columns, rows))
        return self.from_world(*reproject(other.crs, self.crs, *other.to_world(columns, rows)))

    def _warp_key(self) -> object:
        points = [(p.row, p.col, p.x, p.y) for p in self.gcps]
        return self.is_warped and (self.crs, points or self.rpcs.to_dict())

    def window_of(self, other: "Grid") -> Window | None:
        """Our pixels that are exactly `other`'s, if we have them all."""
        if self.crs != other.crs or self.is_warped or other.is_warped:
            return None
        corners = np.array([[0, other.width, 0], [0, 0, other.height]])
        moved = np.array(self.from_grid(other, *corners)) - corners
        left, top = moved[:, 0].round().astype(int).tolist()
        window = slice(top, top + other.height), slice(left, left + other.width)
        is_inside = 0 <= top <= self.height - other.height and 0 <= left <= self.width - other.width
        return window if is_inside and np.abs(moved - [[left], [top]]).max() < 1e-3 else None

    def centres_of(self, other: "Grid") -> tuple[np.ndarray, np.ndarray]:
        """Our columns and rows at the centres of `other`'s pixels, broadcast to its shape."""
        columns, rows = np.arange(other.width) + 0.5, np.arange(other.height) + 0.5
        is_upright = not any(g.is_warped or g.transform.b or g.transform.d for g in (self, other))
        if is_upright and self.crs == other.crs:
            across, down = self.from_grid(other, columns, 0)[0], self.from_grid(other, 0, rows)[1]
            return across[None], down[:, None]
        from scipy.interpolate import RectBivariateSpline

        knots = [np.linspace(0, side, _LATTICE // 2) for side in (other.width, other.height)]
        exact = self.from_grid(other, *np.meshgrid(*knots))
        if not np.isfinite(exact).all():  # ground that does not exist in our CRS
            return np.full((1, other.width), -1.0), np.full((other.height, 1), -1.0)
        across, down = (RectBivariateSpline(knots[1], knots[0], at)(rows, columns) for at in exact)
        return across, down

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """Columns and rows of points around the edge, enough to follow it into another CRS."""
        along, ones = np.linspace(0, 1, 16, endpoint=False), np.ones(16)
        columns, rows = (
            np.r_[along, ones, 1 - along, 0 * ones],
            np.r_[0 * ones, along, ones, 1 - along],
        )
        return columns * self.width, rows * self.height

    def windows(self, height: int, width: int) -> list[Window]:
        return [
            (slice(top, min(top + height, self.height)), slice(left, min(left + width, self.width)))
            for top in range(0, self.height, height)
            for left in range(0, self.width, width)
        ]

    @cached_property
    def why_no_area(self) -> str | None:
        if self.crs is None:
            return "it has no CRS"
        if not (self.crs.is_geographic or self.crs.is_projected):
            return "its CRS is not tied to the Earth"
        try:
            fits = bool(np.isfinite(self._measure(*self._lattice(2))).all())
        except Exception:  # rasterio passes on PROJ's errors under private types
            fits = False
        return None if fits else "its coordinates do not fit its CRS"

    def pixel_areas(self, rows: Any, columns: Any, lattice: bool = False) -> np.ndarray:
        """Square metres on the WGS 84 ellipsoid at these positions, or on their `lattice`."""
        return self._area_spline(rows, columns, grid=lattice)

    def pixel_size(self) -> float | None:
        """The side in metres of a square as large as the central pixel."""
        if self.why_no_area:
            return None
        return float(
            self._measure(np.array([self.width / 2]), np.array([self.height / 2]))[0] ** 0.5
        )

    def _lattice(self, points: int) -> list[np.ndarray]:
        inset = [np.linspace(0.25, side - 0.25, points) for side in (self.width, self.height)]
        return list(np.meshgrid(*inset))

    @cached_property
    def _area_spline(self) -> Any:
        from scipy.interpolate import RectBivariateSpline

        columns, rows = self._lattice(_LATTICE)
        box = [0, self.height, 0, self.width]
        return RectBivariateSpline(rows[:, 0], columns[0], self._measure(columns, rows), box)

    def _measure(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Pixel areas from their sides' lengths in 3-D space, which holds for any projection."""

        def in_space(right: float, down: float) -> np.ndarray:
            degrees = reproject(self.crs, "EPSG:4326", *self.to_world(columns + right, rows + down))
            longitude, latitude = np.radians(degrees)
            latitude = np.where(np.abs(latitude) > np.pi / 2, np.nan, latitude)
            radius = _WGS84_RADIUS / np.sqrt(
                1 - _WGS84_ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
            )
            ring, up = radius * np.cos(latitude), radius * np.sin(latitude)
            x, y = ring * np.cos(longitude), ring * np.sin(longitude)
            return np.stack([x, y, up * (1 - _WGS84_ECCENTRICITY_SQUARED)], -1)

        across, down = (
            in_space(0.25, 0) - in_space(-0.25, 0),
            in_space(0, 0.25) - in_space(0, -0.25),
        )
        return 4 * np.linalg.norm(np.cross(across, down), axis=-1)


def _crs_beside(path: Path) -> Any:
    """That of a .prj file, which GIS programs put beside a world file, and GDAL passes over."""
    from rasterio.crs import CRS
    from rasterio.errors import CRSError

    for beside in (path.with_suffix(suffix) for suffix in (".prj", ".PRJ") if path.name):
        if beside.is_file():
            try:
                return CRS.from_wkt(beside.read_text("utf-8-sig", "replace"))
            except CRSError:
                raise InputError(f"{beside} does not hold a CRS that GDAL knows.") from None
    return None


def _apply(transform: Any, x: Any, y: Any) -> tuple[Any, Any]:
    a, b, c, d, e, f = transform[:6]
    return a * x + b * y + c, d * x + e * y + f


def reproject(source: Any, target: Any, x: Any, y: Any) -> tuple[Any, Any]:
    if source == target:
        return x, y
    from rasterio.warp import transform

    moved = transform(source, target, np.ravel(x), np.ravel(y))
    return np.reshape(moved[0], np.shape(x)), np.reshape(moved[1], np.shape(x))
