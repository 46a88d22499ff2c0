"""The physiologist's stimuli, as grey images on 0..1 around a mean of 0.5.

Every function takes these, where they apply:

size : the side, or the height and width, in pixels.
centre : (y, x) in pixels, by default the image's middle.
orientation : of the bars, in degrees anticlockwise from horizontal as the picture is seen.
frequency : in cycles per pixel, up to 0.5.
phase : in degrees. At 0 a bright bar lies on the centre.
contrast : Michelson's, up to 1. A negative one swaps bright and dark.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from v1circuits.errors import ImageError, LimitError

Size: TypeAlias = int | tuple[int, int]
Point: TypeAlias = tuple[float, float] | None
Stimulus: TypeAlias = Callable[..., np.ndarray]

MEAN = 0.5
#: The most pixels in one image or sequence: 1 GB.
MAX_PIXELS = 250_000_000


def blank(size: Size) -> np.ndarray:
    """The mean grey."""
    return np.full(_shape(size), MEAN, np.float32)


def grating(
    size: Size,
    orientation: float = 0.0,
    frequency: float = 0.125,
    phase: float = 0.0,
    contrast: float = 1.0,
    diameter: float = math.inf,
    inner: float = 0.0,
    centre: Point = None,
) -> np.ndarray:
    """A sinusoidal grating: a disc of it with `diameter`, and an annulus with `inner` too.

    Examples
    --------
    >>> grating(5, orientation=90, frequency=0.25)[0].round(2).tolist()
    [0.0, 0.5, 1.0, 0.5, 0.0]
    """
    y, x = _grid(size, centre)
    wave = _wave(y, x, orientation, frequency, phase, contrast)
    return _image(wave * _ring(y, x, diameter, inner))


def plaid(
    size: Size,
    orientation: float = 0.0,
    frequency: float = 0.125,
    phase: float = 0.0,
    contrast: float = 0.5,
    mask_contrast: float = 0.5,
    mask_angle: float = 90.0,
    mask_speed: float = 1.0,
    diameter: float = math.inf,
    centre: Point = None,
) -> np.ndarray:
    """A grating plus a mask, turned by `mask_angle`, whose phase is `mask_speed` times its own."""
    y, x = _grid(size, centre)
    test = _wave(y, x, orientation, frequency, phase, contrast)
    angle = orientation + _number("mask_angle", mask_angle)
    mask_phase = phase * _number("mask_speed", mask_speed)
    mask = _wave(y, x, angle, frequency, mask_phase, _number("mask_contrast", mask_contrast, -1, 1))
    if abs(contrast) + abs(mask_contrast) > 1 + 1e-9:
        raise ImageError(
            f"a plaid's contrasts, {contrast:g} and {mask_contrast:g}, must add up to 1 or less"
        )
    return _image((test + mask) * _ring(y, x, diameter))


def centre_surround(
    size: Size,
    orientation: float = 0.0,
    frequency: float = 0.125,
    phase: float = 0.0,
    contrast: float = 1.0,
    diameter: float = 11.0,
    surround_contrast: float = 1.0,
    surround_angle: float = 0.0,
    gap: float = 0.0,
    outer: float = math.inf,
    centre: Point = None,
) -> np.ndarray:
    """A disc of grating, a `gap`, and out to `outer` a grating turned by `surround_angle`."""
    y, x = _grid(size, centre)
    disc = _wave(y, x, orientation, frequency, phase, contrast) * _ring(y, x, diameter)
    angle = orientation + _number("surround_angle", surround_angle)
    strength = _number("surround_contrast", surround_contrast, -1, 1)
    ring = _ring(y, x, outer, diameter + 2 * _number("gap", gap, 0))
    return _image(disc + _wave(y, x, angle, frequency, phase, strength) * ring)


def bar(
    size: Size,
    orientation: float = 0.0,
    width: float = 3.0,
    length: float = math.inf,
    offset: float = 0.0,
    contrast: float = 1.0,
    centre: Point = None,
) -> np.ndarray:
    """A bright or dark bar, moved sideways by `offset` pixels."""
    y, x = _grid(size, centre)
    across, along = _turn(y, x, orientation)
    across = across - _number("offset", offset)
    inside = _within(abs(across), _extent("width", width))
    inside = inside * _within(abs(along), _extent("length", length))
    return _image(_number("contrast", contrast, -1, 1) * inside)


def spot(
    size: Size,
    diameter: float = 3.0,
    inner: float = 0.0,
    contrast: float = 1.0,
    centre: Point = None,
) -> np.ndarray:
    """A uniform bright or dark disc, or with `inner` an annulus."""
    y, x = _grid(size, centre)
    return _image(_number("contrast", contrast, -1, 1) * _ring(y, x, diameter, inner))


def noise(
    size: Size,
    contrast: float = 1.0,
    slope: float = 0.0,
    binary: bool = False,
    seed: int = 0,
    diameter: float = math.inf,
    centre: Point = None,
) -> np.ndarray:
    """Gaussian noise whose amplitude falls as ``frequency ** -slope``: 0 is white and 1 is pink.

    `contrast` is three standard deviations, where it is clipped. `binary` keeps only the sign.
    """
    y, x = _grid(size, centre)
    values = np.random.default_rng(_whole("seed", seed, 0)).standard_normal((y.size, x.size))
    if _number("slope", slope, -4, 4) and values.size > 1:
        radius = np.hypot(np.fft.fftfreq(y.size)[:, None], np.fft.rfftfreq(x.size))
        radius[0, 0] = 1
        spectrum = np.fft.rfft2(values - values.mean()) * radius**-slope
        values = np.fft.irfft2(spectrum, values.shape)
        values /= values.std()
    values = np.sign(values) if binary else np.clip(values / 3, -1, 1)
    return _image(_number("contrast", contrast, -1, 1) * values * _ring(y, x, diameter))


def drifting(
    stimulus: Stimulus,
    size: Size,
    frames: int = 16,
    cycles: int = 1,
    phase: float = 0.0,
    **settings: Any,
) -> np.ndarray:
    """A `grating`, `plaid` or `centre_surround` on (frame, y, x), with `frames` in each cycle.

    Examples
    --------
    >>> drifting(grating, 32, frames=8, cycles=2, orientation=45).shape
    (16, 32, 32)
    """
    _shape(size, _whole("frames", frames) * _whole("cycles", cycles))
    cycle = [stimulus(size, phase=phase + 360 * k / frames, **settings) for k in range(frames)]
    return np.stack(cycle * cycles)


def _number(name: str, value: Any, least: float = -1e9, most: float = 1e9) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise ImageError(
            f"a stimulus's {name} must be a number from {least:g} to {most:g}, not {value!r:.40}"
        )
    return float(value)


def _extent(name: str, value: Any) -> float:
    return _number(name, value, 0, math.inf)


def _whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ImageError(
            f"a stimulus's {name} must be a whole number, {least} or more, not {value!r:.40}"
        )
    return int(value)


def _shape(size: Size, frames: int = 1) -> tuple[int, int]:
    sides = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    height, width = (_whole("size", side) for side in sides)
    if frames * height * width > MAX_PIXELS:
        raise LimitError(
            f"a stimulus of {frames * height * width:,} pixels is past the limit of {MAX_PIXELS:,}"
        )
    return height, width


def _grid(size: Size, centre: Point) -> tuple[np.ndarray, np.ndarray]:
    """A column of y and a row of x, measured from the centre."""
    height, width = _shape(size)
    if centre is None:
        centre = (height - 1) / 2, (width - 1) / 2
    if not isinstance(centre, tuple | list | np.ndarray) or len(centre) != 2:
        raise ImageError(f"a stimulus's centre must be (y, x), not {centre!r:.40}")
    y, x = (_number("centre", value) for value in centre)
    return np.arange(height)[:, None] - y, np.arange(width) - x


def _turn(y: np.ndarray, x: np.ndarray, orientation: float) -> tuple[np.ndarray, np.ndarray]:
    """Distances across and along the bars."""
    theta = math.radians(_number("orientation", orientation))
    sin, cos = math.sin(theta), math.cos(theta)
    return x * sin + y * cos, x * cos - y * sin


def _wave(
    y: np.ndarray,
    x: np.ndarray,
    orientation: float,
    frequency: float,
    phase: float,
    contrast: float,
) -> np.ndarray:
    theta = math.radians(_number("orientation", orientation))
    k = 2j * math.pi * _number("frequency", frequency, 0, 0.5)
    start = _number("contrast", contrast, -1, 1) * np.exp(-1j * np.radians(_number("phase", phase)))
    # A plane wave is a column times a row, which spares a cosine for each pixel.
    return (start * np.exp(k * math.cos(theta) * y) * np.exp(k * math.sin(theta) * x)).real


def _within(distance: np.ndarray, width: float) -> np.ndarray:
    """1 within `width` / 2, with an edge one pixel soft, so that responses change smoothly."""
    return np.clip(width / 2 + 0.5 - distance, 0, min(width, 1))


def _ring(y: np.ndarray, x: np.ndarray, diameter: float, inner: float = 0.0) -> Any:
    if _extent("diameter", diameter) < _extent("inner", inner):
        raise ImageError(f"an annulus's inner diameter, {inner:g}, is past its outer, {diameter:g}")
    if diameter == math.inf and inner == 0:
        return 1.0
    radius = np.hypot(y, x)
    return _within(radius, diameter) - _within(radius, inner)


def _image(pattern: np.ndarray) -> np.ndarray:
    return (MEAN + MEAN * pattern).astype(np.float32).clip(0, 1)
