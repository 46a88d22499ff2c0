"""Which fixations count, and on which pixels they fall."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from v1circuits.errors import DataError


def on_image(fixations: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Leave out the fixations that are missing, or off an image of this height and width."""
    try:
        places = np.ma.filled(np.ma.asarray(fixations, float), np.nan)
    except (TypeError, ValueError):
        raise DataError(f"fixations must be numbers, not {fixations!r:.60}") from None
    if places.size and (places.ndim != 2 or places.shape[1] != 2):
        raise DataError(f"fixations have shape {places.shape}: give rows of (y, x) in pixels")
    places = places.reshape(-1, 2)
    return places[((places >= 0) & (places < shape)).all(axis=1)]


def report_left_out(kept: int, given: int, stacklevel: int) -> None:
    """Say how many were left out, and refuse to go on with none."""
    if not kept:
        raise DataError(f"none of the {given:,} fixations is on its image: give (y, x), from 0")
    if kept < given:
        warnings.warn(
            f"{given - kept:,} of {given:,} fixations are missing or off their image, "
            "and were left out",
            stacklevel=stacklevel + 1,
        )
