"""Where a raster lies, and how much ground its pixels cover."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Window = tuple[slice, slice]  # rows, columns

_WGS84_RADIUS, _WGS84_ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3
_LATTICE = 33


def ranges(window: Window) -> tuple[tuple[int, int], ...]:
    """A window as rasterio takes it."""
    return tuple((span.start, span.stop) for span in window)


@dataclass(frozen=True)
class Grid:
    """`crs` and `transform` are rasterio's."""

    height: int
    width: int
    crs: Any
    transform: Any

    @classmethod
    def of(cls, raster: Any) -> "Grid":
        return cls(raster.height, raster.width, raster.crs, raster.transform)

    @property
    def is_placed(self) -> bool:
        return self.crs is not None or not self.transform.is_identity

    def part(self, window: Window) -> "Grid":
        rows, columns = window
        a, b, _, d, e, _ = self.transform[:6]
        x, y = self.to_world(columns.start, rows.start)
        moved = type(self.transform)(a, b, x, d, e, y)
        return Grid(rows.stop - rows.start, columns.stop - columns.start, self.crs, moved)

    def to_world(self, columns: Any, rows: Any) -> tuple[Any, Any]:
        return _apply(self.transform, columns, rows)

    def from_grid(self, other: "Grid", columns: Any, rows: Any) -> tuple[Any, Any]:
        """`other`'s pixel positions as ours."""
        return _apply(
            ~self.transform, *reproject(other.crs, self.crs, *other.to_world(columns, rows))
        )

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
            fits = np.isfinite(self._measure(*self._lattice(2))).all()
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


def _apply(transform: Any, x: Any, y: Any) -> tuple[Any, Any]:
    a, b, c, d, e, f = transform[:6]
    return a * x + b * y + c, d * x + e * y + f


def reproject(source: Any, target: Any, x: Any, y: Any) -> tuple[Any, Any]:
    if source == target:
        return x, y
    from rasterio.warp import transform

    moved = transform(source, target, np.ravel(x), np.ravel(y))
    return np.reshape(moved[0], np.shape(x)), np.reshape(moved[1], np.shape(x))
