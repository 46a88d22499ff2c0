"""Correlations over stimuli, and their bootstrap over groups of stimuli, units and sessions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

DRAWS = 2000
_ROUND_OFF = 1e-7


class Estimate(NamedTuple):
    """A value and its 95% interval.

    Attributes
    ----------
    value, low, high : float
        The estimate, and the two ends of its interval.
    """

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, draws: np.ndarray) -> "Estimate":
        """Take the interval from the bootstrap's percentiles.

        Parameters
        ----------
        value : float
            Of the data themselves.
        draws : ndarray
            Of each resample.

        Returns
        -------
        Estimate
        """
        low, high = np.nanpercentile(draws, [2.5, 97.5])
        return cls(float(value), float(low), float(high))

    def __format__(self, spec: str) -> str:
        return "{:{spec}} ({:{spec}} to {:{spec}})".format(*self, spec=spec or ".3f")

    def __str__(self) -> str:
        return format(self)


def drawn_units(count: int) -> np.ndarray:
    """(draw, unit): indices, drawn with replacement. They never change, which pairs two scores."""
    return np.random.default_rng(1).integers(count, size=(DRAWS, count))


def drawn_sessions(values: np.ndarray, sessions: np.ndarray | None) -> np.ndarray:
    """(draw,): how far other sessions would move the units' average, beyond what other units do.

    The variance between sessions comes from an analysis of variance. Few sessions leave it in
    doubt, so each draw takes a value that they allow. Drawing three sessions with replacement
    would give a 95% interval that misses up to one time in four.
    """
    _, session, sizes = np.unique(
        np.zeros(len(values)) if sessions is None else sessions,
        return_inverse=True,
        return_counts=True,
    )
    units, count = len(values), len(sizes)
    if count in (1, units):
        return np.zeros(DRAWS)
    means = np.bincount(session, values) / sizes
    within = np.sum((values - means[session]) ** 2) / (units - count)
    rng = np.random.default_rng(2)
    between = sizes @ (means - values.mean()) ** 2 / rng.chisquare(count - 1, DRAWS // 2)
    crowding = sizes @ sizes / units
    variance = (between - within).clip(0) * (count - 1) / (units - crowding)
    shifts = rng.normal(0, np.sqrt(variance * (crowding - 1) / units))
    return np.concatenate([shifts, -shifts])


def drawn_groups(count: int) -> np.ndarray:
    """(draw, group): how often each is drawn, as float32."""
    rng = np.random.default_rng(0)
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(DRAWS))
    return np.fromiter(draws, (np.float32, (count,)), DRAWS)


def correlations(
    predicted: np.ndarray,
    observed: np.ndarray,
    total: Callable[[np.ndarray], np.ndarray] = lambda terms: terms.sum(axis=1)[None],
) -> np.ndarray:
    """(draw, row): Pearson's r along each row, where both are known. It is 0 if either is constant.

    `total` sums terms on (row, column) onto (draw, row), with each draw's weights.
    """
    known = np.isfinite(predicted) & np.isfinite(observed)
    centred, least = [], []
    for own in predicted, observed:
        own = np.where(known, own, 0)
        least.append((_ROUND_OFF * np.abs(own).max(axis=1)) ** 2)
        centred.append(known * (own - (own.sum(axis=1) / known.sum(axis=1).clip(1))[:, None]))
    (x, y), count = centred, total(known.astype(float)).clip(1)
    mx, my, xx, yy, xy = (total(own) / count for own in (x, y, x * x, y * y, x * y))
    vx, vy = xx - mx**2, yy - my**2
    varies = (vx > least[0]) & (vy > least[1])
    return np.where(varies, xy - mx * my, 0) / np.sqrt(np.where(varies, vx * vy, 1))
