"""Separable resizing, blurring and pyramid reduction of float32 maps on (..., y, x)."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from v1circuits.imaging.loops import compiled

# For each output sample along an axis: the input samples that it reads, and their weights.
Taps = tuple[np.ndarray, np.ndarray]


def resize(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize with an antialiased triangle filter, which is bilinear when it enlarges."""
    return _separable(x, triangle(x.shape[-2], shape[0]), triangle(x.shape[-1], shape[1]))


def blur(x: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur, cut at 3σ, with reflected borders."""
    return _separable(x, _gaussian(x.shape[-2], sigma), _gaussian(x.shape[-1], sigma))


def reduce(x: np.ndarray) -> np.ndarray:
    """The next level of a Gaussian pyramid: the even samples after a mirrored 1-4-6-4-1 filter."""
    return _separable(x, _binomial(x.shape[-2]), _binomial(x.shape[-1]))


def expand(x: np.ndarray, factor: float, shape: tuple[int, ...]) -> np.ndarray:
    """Enlarge a pyramid level bilinearly, with its sample i landing on sample factor·i."""
    rows, columns = (_linear(n, m, factor) for n, m in zip(x.shape[-2:], shape, strict=True))
    return _separable(x, rows, columns)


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


def _taps(
    centres: np.ndarray, reach: float, weigh: Callable, n: int, mode: str = "symmetric"
) -> Taps:
    index = np.ceil(centres - reach).astype(int)[:, None] + np.arange(int(2 * reach) + 1)
    weight = np.maximum(0, weigh(index - centres[:, None]))
    margin = int(reach) + 3
    inside = np.pad(np.arange(n, dtype=np.uint32), margin, mode)  # type: ignore[call-overload]
    return inside[index + margin], (weight / weight.sum(1, keepdims=True)).astype(np.float32)


@lru_cache(maxsize=512)
def triangle(n: int, m: int) -> Taps:
    """The taps with which `resize` takes an axis from n samples to m."""
    width = max(1, n / m)
    centres = (np.arange(m) + 0.5) * n / m - 0.5
    return _taps(centres, width - 1e-9, lambda d: 1 - abs(d) / width, n)


@lru_cache(maxsize=512)
def _linear(n: int, m: int, factor: float) -> Taps:
    return _taps(np.minimum(np.arange(m) / factor, n - 1), 1 - 1e-9, lambda d: 1 - abs(d), n)


@lru_cache(maxsize=512)
def _gaussian(n: int, sigma: float) -> Taps:
    return _taps(np.arange(n), np.ceil(3 * sigma), lambda d: np.exp(-0.5 * (d / sigma) ** 2), n)


@lru_cache(maxsize=512)
def _binomial(n: int) -> Taps:
    return _taps(np.arange(0, n, 2), 2, lambda d: np.array([1, 4, 6, 4, 1])[d + 2], n, "reflect")


def _separable(x: np.ndarray, rows: Taps, columns: Taps) -> np.ndarray:
    planes = np.ascontiguousarray(x, np.float32).reshape(-1, *x.shape[-2:])
    # Filtering across rows is vectorized, so it gets the larger share of the work.
    if len(rows[0]) <= x.shape[-2]:
        planes = _along_rows(_across_rows(planes, *rows), *columns)
    else:
        planes = _across_rows(_along_rows(planes, *columns), *rows)
    return planes.reshape(*x.shape[:-2], *planes.shape[1:])


@compiled
def _across_rows(x: np.ndarray, index: np.ndarray, weight: np.ndarray) -> np.ndarray:
    out = np.empty((x.shape[0], index.shape[0], x.shape[2]), np.float32)
    for plane in range(x.shape[0]):
        for y in range(index.shape[0]):
            row = out[plane, y]
            row[:] = 0
            for k in range(index.shape[1]):
                source, w = x[plane, index[y, k]], weight[y, k]
                for i in range(row.size):
                    row[i] += w * source[i]
    return out


@compiled
def _along_rows(x: np.ndarray, index: np.ndarray, weight: np.ndarray) -> np.ndarray:
    out = np.empty((x.shape[0], x.shape[1], index.shape[0]), np.float32)
    for plane in range(x.shape[0]):
        for y in range(x.shape[1]):
            source = x[plane, y]
            for i in range(index.shape[0]):
                total = np.float32(0)
                for k in range(index.shape[1]):
                    total += weight[i, k] * source[index[i, k]]
                out[plane, y, i] = total
    return out
