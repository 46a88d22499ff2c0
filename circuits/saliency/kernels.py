"""Steering kernels as users ask for them, with the arguments checked."""

import numpy as np
from numpy.typing import ArrayLike

from v1circuits.imaging import checks
from v1circuits.imaging.recipes import STILL, VIDEO, find_recipe
from v1circuits.imaging.steering import kernel_field

_MAX_VALUES = 2**27


def steering_kernels(x: ArrayLike, recipe: str = "released", size: int = 3) -> np.ndarray:
    """Give the local steering kernel at every sample (Seo & Milanfar 2009).

    Parameters
    ----------
    x : array_like, shape (y, x) or (y, x, t)
        One channel of a still, or of a video.
    recipe : {"released", "paper"}
        The settings of the authors' 2011 program, or of their 2009 article.
    size : int
        The kernel's side P, in samples. It is odd, and 3 or more.

    Returns
    -------
    ndarray, shape (y, x, dy, dx) or (y, x, t, dy, dx, dt)
        Each sample's kernel. It is float32 if `x` is, else float64.

    Examples
    --------
    >>> steering_kernels(np.eye(8)).shape
    (8, 8, 3, 3)
    """
    size = checks.odd_side("size", size, least=3)
    most = min(checks.MAX_SAMPLES, _MAX_VALUES // size ** np.ndim(x))
    x = checks.samples(x, {2: "(y, x)", 3: "(y, x, t)"}, most=most)
    if x.ndim == 2:
        field = kernel_field(x[None], find_recipe(recipe, STILL), size)
        return field.reshape(size, size, *x.shape).transpose(2, 3, 0, 1)
    volume = x.transpose(2, 0, 1)
    field = kernel_field(volume[None], find_recipe(recipe, VIDEO), size)
    return field.reshape(size, size, size, *volume.shape).transpose(4, 5, 3, 1, 2, 0)
