"""Gratings, bars, spots and noise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from v1circuits.analysis.stimuli.checks import extent, number, whole
from v1circuits.analysis.stimuli.drawing import (
    MEAN,
    Point,
    Size,
    annulus,
    as_image,
    coordinates,
    image_shape,
    rotate,
    sinusoid,
    soft_edge,
)
from v1circuits.errors import ImageError

Stimulus: TypeAlias = Callable[..., np.ndarray]


def blank(size: Size) -> np.ndarray:
    """The mean grey.

    Parameters
    ----------
    size : int or (height, width)
        The image's side, or its height and width, in pixels.

    Returns
    -------
    ndarray (y, x)
        0.5 everywhere, as float32.
    """
    return np.full(image_shape(size), MEAN, np.float32)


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

    Parameters
    ----------
    size : int or (height, width)
        The image's side, or its height and width, in pixels.
    orientation : float
        Of the bars, in degrees anticlockwise from horizontal.
    frequency : float
        In cycles a pixel, up to 0.5.
    phase : float
        In degrees. At 0 a bright bar lies on the centre.
    contrast : float
        Michelson's, from -1 to 1. A negative one swaps bright and dark.
    diameter : float
        Of the disc that holds the pattern, in pixels.
    inner : float
        The diameter of a grey hole in that disc, in pixels.
    centre : (y, x), optional
        In pixels. By default, the image's middle.

    Returns
    -------
    ndarray (y, x)
        Grey levels on 0..1, as float32.

    Examples
    --------
    >>> grating(5, orientation=90, frequency=0.25)[0].round(2).tolist()
    [0.0, 0.5, 1.0, 0.5, 0.0]
    """
    y, x = coordinates(size, centre)
    wave = sinusoid(y, x, orientation, frequency, phase, contrast)
    return as_image(wave * annulus(y, x, diameter, inner))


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
    """A grating plus a mask.

    Parameters
    ----------
    size : int or (height, width)
        The image's side, or its height and width, in pixels.
    orientation : float
        Of the bars, in degrees anticlockwise from horizontal.
    frequency : float
        In cycles a pixel, up to 0.5.
    phase : float
        In degrees. At 0 a bright bar lies on the centre.
    contrast, mask_contrast : float
        Michelson's, of each grating. Their magnitudes must add up to 1 or less.
    mask_angle : float
        The mask's orientation less the grating's, in degrees.
    mask_speed : float
        The mask's phase as a multiple of the grating's, and so its relative speed of drift.
    diameter : float
        Of the disc that holds the pattern, in pixels.
    centre : (y, x), optional
        In pixels. By default, the image's middle.

    Returns
    -------
    ndarray (y, x)
        Grey levels on 0..1, as float32.
    """
    y, x = coordinates(size, centre)
    test = sinusoid(y, x, orientation, frequency, phase, contrast)
    angle = orientation + number("mask_angle", mask_angle)
    mask_phase = phase * number("mask_speed", mask_speed)
    mask = sinusoid(
        y, x, angle, frequency, mask_phase, number("mask_contrast", mask_contrast, -1, 1)
    )
    if abs(contrast) + abs(mask_contrast) > 1 + 1e-9:
        raise ImageError(
            f"a plaid's contrasts, {contrast:g} and {mask_contrast:g}, must add up to 1 or less"
        )
    return as_image((test + mask) * annulus(y, x, diameter))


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
    """A disc of grating, a gap, and a surround with its own angle and contrast.

    Parameters
    ----------
    size : int or (height, width)
        The image's side, or its height and width, in pixels.
    orientation : float
        Of the bars, in degrees anticlockwise from horizontal.
    frequency : float
        In cycles a pixel, up to 0.5.
    phase : float
        In degrees. At 0 a bright bar lies on the centre.
    contrast : float
        Michelson's, of the disc, from -1 to 1.
    diameter : float
        Of the central disc, in pixels.
    surround_contrast : float
        Michelson's, of the surround, from -1 to 1.
    surround_angle : float
        The surround's orientation less the disc's, in degrees.
    gap : float
        The width of the grey ring between them, in pixels.
    outer : float
        The surround's outer diameter, in pixels.
    centre : (y, x), optional
        In pixels. By default, the image's middle.

    Returns
    -------
    ndarray (y, x)
        Grey levels on 0..1, as float32.
    """
    y, x = coordinates(size, centre)
    disc = sinusoid(y, x, orientation, frequency, phase, contrast) * annulus(y, x, diameter)
    angle = orientation + number("surround_angle", surround_angle)
    strength = number("surround_contrast", surround_contrast, -1, 1)
    ring = annulus(y, x, outer, diameter + 2 * number("gap", gap, 0))
    return as_image(disc + sinusoid(y, x, angle, frequency, phase, strength) * ring)


def bar(
    size: Size,
    orientation: float = 0.0,
    width: float = 3.0,
    length: float = math.inf,
    offset: float = 0.0,
    contrast: float = 1.0,
    centre: Point = None,
) -> np.ndarray:
    """A bright or dark bar.

    Parameters
    ----------
    size : int or (height, width)
        The image's side, or its height and width, in pixels.
    orientation : float
        In degrees anticlockwise from horizontal.
    width, length : float
        In pixels.
    offset : float
        How far it is moved sideways from the centre, in pixels.
    contrast : float
        From -1, which is black, to 1, which is white.
    centre : (y, x), optional
        In pixels. By default, the image's middle.

    Returns
    -------
    ndarray (y, x)
        Grey levels on 0..1, as float32.
    """
    y, x = coordinates(size, centre)
    across, along = rotate(y, x, orientation)
    across = across - number("offset", offset)
    inside = soft_edge(abs(across), extent("width", width))
    inside = inside * soft_edge(abs(along), extent("length", length))
    return as_image(number("contrast", contrast, -1, 1) * inside)


def spot(
    size: Size,
    diameter: float = 3.0,
    inner: float = 0.0,
    contrast: float = 1.0,
    centre: Point = None,
) -> np.ndarray:
    """A uniform bright or dark disc, or with `inner` an annulus.

    Parameters
    ----------
    size : int or (height, width)
        The image's side, or its height and width, in pixels.
    diameter : float
        In pixels.
    inner : float
        The diameter of a grey hole in that disc, in pixels.
    contrast : float
        From -1, which is black, to 1, which is white.
    centre : (y, x), optional
        In pixels. By default, the image's middle.

    Returns
    -------
    ndarray (y, x)
        Grey levels on 0..1, as float32.
    """
    y, x = coordinates(size, centre)
    return as_image(number("contrast", contrast, -1, 1) * annulus(y, x, diameter, inner))


def noise(
    size: Size,
    contrast: float = 1.0,
    slope: float = 0.0,
    binary: bool = False,
    seed: int = 0,
    diameter: float = math.inf,
    centre: Point = None,
) -> np.ndarray:
    """Gaussian or binary noise.

    Parameters
    ----------
    size : int or (height, width)
        The image's side, or its height and width, in pixels.
    contrast : float
        That of three standard deviations, where the noise is clipped. From -1 to 1.
    slope : float
        Amplitude falls as ``frequency ** -slope``, so 0 is white and 1 is pink. From -4 to 4.
    binary : bool
        Keep only the sign.
    seed : int
        The same seed gives the same image.
    diameter : float
        Of the disc that holds the pattern, in pixels.
    centre : (y, x), optional
        In pixels. By default, the image's middle.

    Returns
    -------
    ndarray (y, x)
        Grey levels on 0..1, as float32.
    """
    y, x = coordinates(size, centre)
    values = np.random.default_rng(whole("seed", seed, 0)).standard_normal((y.size, x.size))
    if number("slope", slope, -4, 4) and values.size > 1:
        radius = np.hypot(np.fft.fftfreq(y.size)[:, None], np.fft.rfftfreq(x.size))
        radius[0, 0] = 1
        spectrum = np.fft.rfft2(values - values.mean()) * radius**-slope
        values = np.fft.irfft2(spectrum, values.shape)
        values /= values.std()
    values = np.sign(values) if binary else np.clip(values / 3, -1, 1)
    return as_image(number("contrast", contrast, -1, 1) * values * annulus(y, x, diameter))


def drifting(
    stimulus: Stimulus,
    size: Size,
    frames: int = 16,
    cycles: int = 1,
    phase: float = 0.0,
    **settings: Any,
) -> np.ndarray:
    """The frames of a stimulus whose phase advances.

    Parameters
    ----------
    stimulus : callable
        `grating`, `plaid`, `centre_surround`, or another function of a size and a phase.
    size : int or (height, width)
        The image's side, or its height and width, in pixels.
    frames : int
        How many make one cycle.
    cycles : int
        How many times the cycle is shown.
    phase : float
        That of the first frame, in degrees.
    **settings
        The other arguments of `stimulus`.

    Returns
    -------
    ndarray (frames * cycles, y, x)
        Grey levels on 0..1.

    Examples
    --------
    >>> drifting(grating, 32, frames=8, cycles=2, orientation=45).shape
    (16, 32, 32)
    """
    image_shape(size, whole("frames", frames) * whole("cycles", cycles))
    cycle = [stimulus(size, phase=phase + 360 * k / frames, **settings) for k in range(frames)]
    return np.stack(cycle * cycles)
