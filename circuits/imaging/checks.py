"""Checks on the arrays and settings that users hand to the saliency functions."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from v1circuits.errors import ImageError, LimitError, V1CircuitsError
from v1circuits.imaging.images import MAX_PIXELS

MAX_SAMPLES = 2**22
MAX_SIDE = 63


def samples(
    x: ArrayLike, axes: dict[int, str], name: str = "x", most: int = MAX_SAMPLES
) -> np.ndarray:
    """Return x as finite floats on one of the given layouts. Only float32 stays float32."""
    x = np.asarray(x)
    if x.ndim not in axes or x.size == 0 or x.dtype.kind not in "biuf":
        raise ImageError(
            f"{name} has shape {x.shape} and type {x.dtype}: "
            f"give numbers on {' or '.join(axes.values())}"
        )
    if x.size > most:
        raise LimitError(f"{name} has {x.size:,} samples and the limit is {most:,}: shrink it")
    if not np.isfinite(x).all():
        raise ImageError(f"{name} holds NaN or infinity: replace those samples")
    return x if x.dtype == np.float32 else x.astype(np.float64, copy=False)


def a_map(saliency: ArrayLike) -> np.ndarray:
    """Return a saliency map, which may be as large as an image."""
    return samples(saliency, {2: "(y, x)"}, "the saliency map", MAX_PIXELS)


def odd_side(name: str, value: object, least: int = 1) -> int:
    """Return a window's side length."""
    if not isinstance(value, Integral) or int(value) not in range(least, MAX_SIDE + 1, 2):
        raise V1CircuitsError(
            f"{name}={value!r}: give an odd side length from {least} to {MAX_SIDE}"
        )
    return int(value)


def positive(name: str, value: object) -> float:
    """Return a finite number above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise V1CircuitsError(f"{name}={value!r}: give a number above 0")
    return float(value)
