"""Resizing and blurring of float32 maps on (..., y, x)."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from v1circuits.imaging.profiles import Link, Profile


def resample(x: np.ndarray, rows: Profile, columns: Profile) -> np.ndarray:
    """Take each map through a profile along y and one along x."""
    planes = np.ascontiguousarray(x, np.float32).reshape(-1, x.shape[-2] * x.shape[-1])
    result = _pooler(rows, columns, x.shape[-2:])(planes)
    return result.reshape(*x.shape[:-2], len(rows.start), len(columns.start))


@lru_cache(maxsize=512)
def _pooler(rows: Profile, columns: Profile, shape: tuple[int, ...]) -> Callable[..., np.ndarray]:
    # Geometries use this module's profiles, and opening a model should not wait for Numba.
    from v1circuits.imaging.separable import Links, Pooler

    if rows.extent > shape[0] or columns.extent > shape[1]:
        raise IndexError(f"the profiles read past the edge of a map of shape {shape}")
    return Pooler(Links.of([Link(0, 0, rows, columns)], [shape]))


def resize(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize with an antialiased triangle filter, which is bilinear when it enlarges."""
    return resample(x, triangle(x.shape[-2], shape[0]), triangle(x.shape[-1], shape[1]))


def blur(x: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur, cut at 3σ, with reflected borders."""
    return resample(x, _gaussian(x.shape[-2], sigma), _gaussian(x.shape[-1], sigma))


def average(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize by area: each new sample is the mean of what it covers."""
    return resample(x, _overlap(x.shape[-2], shape[0]), _overlap(x.shape[-1], shape[1]))


def spread(
    cells: np.ndarray, axes: Iterable[Any], field: Iterable[int], shape: Iterable[int]
) -> np.ndarray:
    """Interpolate a sheet, whose `axes` lie on a field, onto a picture of that field."""
    profiles = []
    for axis, extent, pixels in zip(axes, field, shape, strict=True):
        at = (np.arange(pixels) + 0.5) * extent / pixels - 0.5
        profiles.append(interpolation(axis.size, (at - axis.origin) / axis.step))
    return resample(cells, *profiles)


def with_area(shape: tuple[int, ...], pixels: int) -> tuple[int, int]:
    """The (height, width) of about this many pixels, in the proportions of `shape`."""
    scale = (pixels / (shape[0] * shape[1])) ** 0.5
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def stretched(x: np.ndarray, span: tuple[float, float] | None = None) -> np.ndarray:
    """Map x's range, or a given span, onto 0..1. A range that is mere round-off gives zeros."""
    low, high = span or (x.min(), x.max())
    if high - low < max(1e-6, 1e-4 * abs(high)):
        return np.zeros_like(x)
    return (x - low) / (high - low)


@lru_cache(maxsize=512)
def triangle(n: int, m: int) -> Profile:
    """The profile by which `resize` takes an axis from n samples to m."""
    width = max(1, n / m)
    centres = (np.arange(m) + 0.5) * n / m - 0.5
    return Profile.weighted(centres, width - 1e-6, n, lambda d: 1 - abs(d) / width, "symmetric")


def interpolation(n: int, places: np.ndarray) -> Profile:
    """The profile that reads n samples linearly at some places, and holds the ends beyond them."""
    return Profile.weighted(np.clip(places, 0, n - 1), 1 - 1e-6, n, lambda d: 1 - abs(d))


@lru_cache(maxsize=512)
def _gaussian(n: int, sigma: float) -> Profile:
    return Profile.weighted(
        np.arange(n), np.ceil(3 * sigma), n, lambda d: np.exp(-0.5 * (d / sigma) ** 2), "symmetric"
    )


@lru_cache(maxsize=1024)
def _overlap(n: int, m: int) -> Profile:
    edges = np.arange(n + 1) * m / n
    return Profile.of_matrix(np.diff(np.clip(edges - np.arange(m)[:, None], 0, 1)))
