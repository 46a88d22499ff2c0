"""Local steering kernels (Seo & Milanfar 2009), for stills and for space-time."""

from functools import cache

import numpy as np

from v1circuits.imaging.ellipses import PAIRS, ellipses
from v1circuits.imaging.loops import correlate, mirror
from v1circuits.imaging.recipes import Recipe

_LEAST_STRENGTH = 1e-7  # λ″


def kernel_field(channels: np.ndarray, recipe: Recipe, size: int = 3) -> np.ndarray:
    """Kernels on ``(offset and channel, *space)``, from samples on ``(channel, *space)``."""
    space = channels.shape[1:]
    window = (size,) * len(space)
    offsets = np.indices(window).reshape(len(space), -1)
    steps = offsets[::-1] - size // 2 if recipe.crossed else offsets - size // 2
    terms = [steps[i] * steps[j] * (1 if i == j else 2) for i, j in PAIRS[len(space)]]
    # The last column takes in log √det C, so one product gives the logarithm of every kernel.
    form = np.stack([*terms, np.full(len(terms[0]), -2 * recipe.h**2 * recipe.density)], axis=1)

    covariance = mirror(_covariance(channels, recipe, window), window)
    logs = np.tensordot((form / (-2 * recipe.h**2)).astype(channels.dtype), covariance, 1)
    np.exp(logs, out=logs)
    kernels = np.empty((len(logs), *channels.shape), channels.dtype)
    # Each value is steered by the neighbour at its offset, not by the centre.
    for kernel, values, corner in zip(kernels, logs, offsets.T, strict=True):
        kernel[...] = values[(..., *map(slice, corner, corner + space))]
    if recipe.density:
        kernels /= kernels.sum(0)
    return kernels.reshape(-1, *space)


def _covariance(channels: np.ndarray, recipe: Recipe, window: tuple[int, ...]) -> np.ndarray:
    """The entries of C at each sample, followed by log √det C."""
    n = len(window)
    gradients = np.zeros((n, *channels.shape))
    for axis in range(n):
        if channels.shape[axis + 1] > 1:
            gradients[axis] = np.gradient(channels, axis=axis + 1)
    gradients = mirror(gradients, window)
    weights = _disc_window(window) if recipe.disc else np.ones(window)
    # Always float64: along a straight edge, the lesser singular value is a small difference.
    moments = np.empty((len(PAIRS[n]), *channels.shape))
    for moment, (i, j) in zip(moments, PAIRS[n], strict=True):
        moment[...] = correlate(gradients[i] * gradients[j], weights**2)
    out = np.empty((len(moments) + 2, channels.size), channels.dtype)
    ellipses(moments.reshape(len(moments), -1), recipe.elongation == 2, out)
    log_gamma = recipe.alpha * np.log((out[-1] + _LEAST_STRENGTH) / float(weights.sum()))
    out[:-2] *= np.exp(log_gamma)
    out[-2] = (np.log(out[-2]) + n * log_gamma) / 2
    return out[:-1].reshape(-1, *channels.shape)


@cache
def _disc_window(window: tuple[int, ...]) -> np.ndarray:
    """The area of each pixel that lies inside the window's circle, and its space-time form."""
    r = window[0] // 2
    edges = np.arange(-r - 0.5, r + 1)
    # The disc's signed area in the rectangle from the centre to each pixel corner.
    y, x = np.minimum(abs(edges), r)[:, None], np.minimum(abs(edges), r)
    flat = np.minimum(x, np.sqrt(r**2 - y**2))

    def under_arc(u: np.ndarray) -> np.ndarray:
        return (u * np.sqrt(r**2 - u**2) + r**2 * np.arcsin(u / r)) / 2

    area = (flat * y + under_arc(x) - under_arc(flat)) * np.outer(np.sign(edges), np.sign(edges))
    disc = np.diff(np.diff(area, axis=0), axis=1)
    if len(window) == 2:
        return disc
    by_frame = disc / disc[:, r : r + 1]
    return disc * by_frame[:, :, None] * by_frame[:, None, :]
