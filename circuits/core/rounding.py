"""Sums that are exact but for rounding: one that cancels is 0, and a mean's weights make 1."""

from __future__ import annotations

import numpy as np

from v1circuits.core.arrays import Array, namespace

#: The most that float32 rounds a picture's values by. One level of 16 bits is 256 times as much.
RESOLUTION = 2.0**-24
#: What sizes are scaled by where float64 alone has rounded: no picture and no filter's weights
FINE = 2.0**-20
#: `flush` in Brian2's syntax. It has no comparison, since SymPy refuses one inside another.
FLUSH_TEXT = f"(({{0}}) * sign(1 + sign(abs({{0}}) - {RESOLUTION!r} * clip({{1}}, 0, 1e300))))"


def flush(total: Array, size: Array) -> Array:
    """A sum, but 0 where it is below the `RESOLUTION` of `size`, the sum of its terms' sizes.

    NaN and infinity stay. So does the slope, since the sum is as linear at 0 as anywhere.
    """
    xp = namespace(total)
    fixed = total.detach() if hasattr(total, "detach") else total
    return total - xp.where(xp.abs(fixed) < RESOLUTION * size, fixed, xp.zeros_like(fixed))


def exact_means(weights: np.ndarray) -> np.ndarray:
    """Weights on (filter, ...), with each mean that was made in float32 scaled to sum to 1.

    What float32 leaves of that sum is as large as the variance of a dot of one level in 8 bits.
    """
    taps = weights.reshape(len(weights), -1)
    sums = taps.sum(axis=1)
    means = (taps >= 0).all(axis=1) & (np.abs(sums - 1) < 8 * RESOLUTION)
    means[means] = (taps[means] == taps[means].astype(np.float32)).all(axis=1)
    return (taps / np.where(means, sums, 1)[:, None]).reshape(weights.shape)
