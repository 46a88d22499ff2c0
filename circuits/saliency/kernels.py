"""Steering kernels as users ask for them, with the arguments checked."""

import numpy as np
from numpy.typing import ArrayLike

from v1circuits.imaging import checks
from v1circuits.imaging.recipes import STILL, VIDEO, find_recipe
from v1circuits.imaging.steering import kernel_field

_MAX_VALUES = 2**27


def steering_kernels(x: ArrayLike, recipe: str = "released", size: int = 3) -> np.ndarray:
    """The local steering kernel at every sample.

    Parameters
    ----------
    x
        One channel on (y, x), or a video on (y, x, t).
    recipe
        "released" or "paper".
    size
        The kernel's side, P.

    Returns
    -------
    Kernels on (y, x, dy, dx), or on (y, x, t, dy, dx, dt).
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
