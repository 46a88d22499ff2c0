"""Intervals for an accuracy, and for the ratio of two that were measured on the same objects."""

from typing import NamedTuple

import numpy as np

_Z = 1.959964


class Estimate(NamedTuple):
    """A percentage, with its 95% interval.

    Attributes
    ----------
    value, low, high : float
        In percent.
    """

    value: float
    low: float
    high: float


def accuracy(correct: np.ndarray, weights: np.ndarray, count: float) -> Estimate:
    """The weighted share correct, with Wilson's interval for `count` independent trials."""
    p = float(np.average(correct, weights=weights))
    k = _Z**2 / count
    centre, reach = p + k / 2, (k * p * (1 - p) + k**2 / 4) ** 0.5
    low, high = max(0, (centre - reach) / (1 + k)), min(1, (centre + reach) / (1 + k))
    return Estimate(100 * p, 100 * min(low, p), 100 * max(high, p))


def ratio(
    correct: np.ndarray, clean: np.ndarray, weights: np.ndarray, count: float
) -> Estimate | None:
    """One accuracy as a share of another, or None if that is 0.

    Its limits are recovered from the two Wilson intervals and the trials' correlation (MOVER).
    """
    (p, p_low, p_high), (q, q_low, q_high) = (accuracy(c, weights, count) for c in (correct, clean))
    if q == 0:
        return None
    spread = max(0, p * (100 - p) * q * (100 - q)) ** 0.5
    r = (1e4 * np.average(correct & clean, weights=weights) - p * q) / spread if spread else 0

    def lower(top: float, top_low: float, bottom: float, bottom_high: float) -> float:
        """The ratio at which the interval of ``top - ratio * bottom`` just reaches 0."""
        b = top * bottom - r * (top - top_low) * (bottom_high - bottom)
        a, c = bottom_high * (2 * bottom - bottom_high), top_low * (2 * top - top_low)
        return float(c / (b + max(0, b * b - a * c) ** 0.5)) if c else 0.0

    return Estimate(100 * p / q, 100 * lower(p, p_low, q, q_high), 100 / lower(q, q_low, p, p_high))
