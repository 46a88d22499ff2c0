"""Whether pooled rates from a table are close enough to those from the term itself."""

from __future__ import annotations

import numpy as np

#: A table's result stands only if it is proved to be this near the term's, as a fraction of the
#: largest rate in the same channel, for the same stimulus.
TOLERANCE = 1e-4
_RELATIVE = TOLERANCE / 2
_GROUPS = 64


class Errors:
    """What is proved of a table's polynomials, from arrays on (interval, copy).

    Parameters
    ----------
    bounds : ndarray
        No polynomial, as a kernel computes it, departs further from its term.
    lows, highs : ndarray
        The term lies between these, which are NaN where that is not known.
    """

    def __init__(self, bounds: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
        sizes = np.fmax(np.maximum(lows, -highs), 0)
        excess = np.maximum(bounds - _RELATIVE * sizes, 0)
        # Intervals are taken in groups, so that a large table is as quick to check as a small one.
        self._group = -(-len(bounds) // _GROUPS)
        each = np.stack([bounds, excess, highs, -lows], axis=1)
        self._largest = np.maximum.reduceat(each, np.arange(0, len(each), self._group))

    def allow(
        self, used: tuple[int, int], peaks: np.ndarray, growth: float, signed: bool, is_max: bool
    ) -> bool:
        """For the first and last interval `used`, and the largest size of each copy's pooled rates.

        No pooled cell's weights, times the largest factor, have sizes that add up to more than
        `growth`. With `signed`, one of them may be negative.
        """
        first, last = (interval // self._group for interval in used)
        bounds, excess, above, below = self._largest[first : last + 1].max(axis=0)
        errors, peaks = growth * bounds, peaks[: len(bounds)]
        if is_max or not signed:
            # Where few cells respond, their pool is far below them. But so is its error, as far as
            # each cell's is in proportion to its rate, and the rates do not cancel.
            opposed = 0 if is_max else np.maximum(np.minimum(above, below), 0)
            relative = growth * (excess + 2 * _RELATIVE * opposed) + _RELATIVE * peaks
            errors = np.fmin(errors, relative / (1 - _RELATIVE))
        return bool((errors <= TOLERANCE * (peaks - errors)).all())
