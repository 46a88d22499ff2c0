"""What stimuli are drawn from: coordinates, waves and apertures."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from v1circuits.analysis.stimuli.checks import extent, number, whole
from v1circuits.errors import ImageError, LimitError

Size: TypeAlias = int | tuple[int, int]
Point: TypeAlias = tuple[float, float] | None

MEAN = 0.5
#: The most pixels in one image or sequence: 1 GB.
MAX_PIXELS = 250_000_000


def image_shape(size: Size, frames: int = 1) -> tuple[int, int]:
    sides = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    height, width = (whole("size", side) for side in sides)
    if frames * height * width > MAX_PIXELS:
        raise LimitError(
            f"a stimulus of {frames * height * width:,} pixels is past the limit of {MAX_PIXELS:,}"
        )
    return height, width


def coordinates(size: Size, centre: Point) -> tuple[np.ndarray, np.ndarray]:
    """A column of y and a row of x, measured from the centre."""
    height, width = image_shape(size)
    if centre is None:
        centre = (height - 1) / 2, (width - 1) / 2
    if not isinstance(centre, tuple | list | np.ndarray) or len(centre) != 2:
        raise ImageError(f"a stimulus's centre must be (y, x), not {centre!r:.40}")
    y, x = (number("centre", value) for value in centre)
    return np.arange(height)[:, None] - y, np.arange(width) - x


def rotate(y: np.ndarray, x: np.ndarray, orientation: float) -> tuple[np.ndarray, np.ndarray]:
    """Distances across and along the bars."""
    theta = math.radians(number("orientation", orientation))
    sin, cos = math.sin(theta), math.cos(theta)
    return x * sin + y * cos, x * cos - y * sin


def sinusoid(
    y: np.ndarray,
    x: np.ndarray,
    orientation: float,
    frequency: float,
    phase: float,
    contrast: float,
) -> np.ndarray:
    theta = math.radians(number("orientation", orientation))
    k = 2j * math.pi * number("frequency", frequency, 0, 0.5)
    start = number("contrast", contrast, -1, 1) * np.exp(-1j * np.radians(number("phase", phase)))
    # A plane wave is a column times a row, which spares a cosine for each pixel.
    return (start * np.exp(k * math.cos(theta) * y) * np.exp(k * math.sin(theta) * x)).real


def soft_edge(distance: np.ndarray, width: float) -> np.ndarray:
    """1 within `width` / 2, with an edge one pixel soft, so that responses change smoothly."""
    return np.clip(width / 2 + 0.5 - distance, 0, min(width, 1))


def annulus(y: np.ndarray, x: np.ndarray, diameter: float, inner: float = 0.0) -> Any:
    if extent("diameter", diameter) < extent("inner", inner):
        raise ImageError(f"an annulus's inner diameter, {inner:g}, is past its outer, {diameter:g}")
    if diameter == math.inf and inner == 0:
        return 1.0
    radius = np.hypot(y, x)
    return soft_edge(radius, diameter) - soft_edge(radius, inner)


def as_image(pattern: np.ndarray) -> np.ndarray:
    return (MEAN + MEAN * pattern).astype(np.float32).clip(0, 1)
