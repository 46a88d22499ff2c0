"""Profiles: which samples along one axis each new sample reads, and by what weights.

Every resampling here is a row profile times a column profile, be it a picture's or a geometry's.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from v1circuits.errors import WiringError


@dataclass(frozen=True, eq=False)
class Profile:
    """Along one axis, cell i reads the sources from ``start[i]`` up to, but not, ``stop[i]``.

    Parameters
    ----------
    start, stop : ndarray of int, (cell,)
        Each cell reads one source or more.
    weights : ndarray, (cell, tap), optional
        Row i weighs the sources from ``start[i]`` on, and is padded with zeros. By default every
        weight is 1.

    Examples
    --------
    >>> Profile.of_matrix([[0.5, 0.5, 0], [0, 0, 1]]).stop
    array([2, 3])
    """

    start: np.ndarray
    stop: np.ndarray
    weights: np.ndarray | None = None

    def __post_init__(self) -> None:
        # Kernels read where a profile points, with no check of their own.
        start, stop = np.asarray(self.start), np.asarray(self.stop)
        whole = {start.dtype.kind, stop.dtype.kind} <= set("iu")
        if not whole or start.ndim != 1 or start.shape != stop.shape or not len(start):
            raise WiringError("Profile: start and stop must be whole numbers, one for each cell")
        start, stop = start.astype(np.int64), stop.astype(np.int64)
        if start.min() < 0 or (stop <= start).any():
            raise WiringError("Profile: each cell must have 0 <= start < stop")
        vars(self).update(start=start, stop=stop)
        if self.weights is not None:
            weights, taps = np.asarray(self.weights, float), np.arange((stop - start).max())
            if weights.ndim != 2 or len(weights) != len(start) or weights.shape[1] < len(taps):
                shape = len(start), len(taps)
                raise WiringError(f"Profile: weights must be {shape}, not {weights.shape}")
            vars(self)["weights"] = weights[:, : len(taps)] * (taps < (stop - start)[:, None])

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> Profile:
        """The profile that multiplies an axis by a matrix.

        Parameters
        ----------
        matrix : array_like, (cell, source)
            A weight of 0 is no synapse. Rows that are each one run of ones offer a max too.

        Returns
        -------
        Profile
        """
        matrix = np.asarray(matrix, float)
        if matrix.ndim != 2 or not matrix.size:
            raise WiringError(f"Profile: a matrix is on (cell, source), not {matrix.shape}")
        used, size = matrix != 0, matrix.shape[1]
        start = used.argmax(axis=1)
        stop = np.where(used.any(axis=1), size - used[:, ::-1].argmax(axis=1), 1)
        lengths = stop - start
        if np.count_nonzero(matrix == 1) == sum(each := lengths.tolist()):
            return cls._trusted(start, stop, None)
        taps = np.arange(max(each))
        weights = matrix[
            np.arange(len(start))[:, None], np.minimum(start[:, None] + taps, size - 1)
        ]
        return cls._trusted(start, stop, weights * (taps < lengths[:, None]))

    @classmethod
    def _trusted(cls, start: np.ndarray, stop: np.ndarray, weights: np.ndarray | None) -> Profile:
        """With no checks, which would cost as much as making it, for each new size of image."""
        profile = object.__new__(cls)
        vars(profile).update(start=start, stop=stop, weights=weights, extent=max(stop.tolist()))
        return profile

    @classmethod
    def weighted(
        cls,
        centres: np.ndarray,
        reach: float,
        size: int,
        kernel: Callable[[np.ndarray], np.ndarray],
        border: str | None = None,
    ) -> Profile:
        """Weights that depend on the distance from each cell's centre, scaled to sum to 1.

        Parameters
        ----------
        centres : ndarray, (cell,)
            In sources.
        reach : float
            How far from its centre a cell reads.
        size : int
            The number of sources.
        kernel : callable
            From signed distances to weights.
        border : str, optional
            A mode of `numpy.pad`, by which the axis goes on past its ends. By default the kernel
            is cut there.

        Returns
        -------
        Profile
        """
        start = np.ceil(centres - reach - 1e-9).astype(np.int64)
        stop = np.floor(centres + reach + 1e-9).astype(np.int64) + 1
        if border is None:
            start = np.minimum(np.maximum(start, 0), size - 1)
            stop = np.minimum(stop, size)
        stop = np.maximum(stop, start + 1)
        sources = start[:, None] + np.arange((stop - start).max())
        weights = kernel(sources - centres[:, None]) * (sources < stop[:, None])
        weights = weights / weights.sum(axis=1, keepdims=True)
        if border is None:
            sound = size > 0 and start.ndim == 1 and weights.shape == sources.shape
            return (cls._trusted if sound else cls)(start, stop, weights)
        margin = max(0, -sources.min(), sources.max() + 1 - size)
        sources = np.pad(np.arange(size), margin, border)[sources + margin]  # type: ignore[call-overload]
        start, stop = sources.min(axis=1), sources.max(axis=1) + 1
        folded = np.zeros((len(start), (stop - start).max()))
        np.add.at(folded, (np.arange(len(start))[:, None], sources - start[:, None]), weights)
        return cls(start, stop, folded)

    @cached_property
    def extent(self) -> int:
        """The number of sources that it needs."""
        return int(self.stop.max())

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of sources that each cell reads by a weight other than 0."""
        if self.weights is None:
            return self.stop - self.start
        return np.count_nonzero(self.weights, axis=1)

    @cached_property
    def synapses(self) -> int:
        """The sum of its `counts`."""
        return int(self.counts.sum() if self.weights is None else np.count_nonzero(self.weights))

    def taps(self) -> tuple[np.ndarray, np.ndarray]:
        """List what each cell reads.

        Returns
        -------
        sources, weights : ndarray, (cell, tap)
            Spare taps repeat the last source, with a weight of 0.
        """
        sources = self.start[:, None] + np.arange((self.stop - self.start).max())
        weights = (sources < self.stop[:, None]) * 1.0 if self.weights is None else self.weights
        return np.minimum(sources, self.stop[:, None] - 1), weights


class Link(NamedTuple):
    """The synapses from one source sheet to one target sheet, within each channel.

    Attributes
    ----------
    target, source : int
        The two sheets' numbers.
    y, x : Profile
        A synapse's weight is the product of its weights in the two.
    """

    target: int
    source: int
    y: Profile
    x: Profile


def cubic(distance: np.ndarray) -> np.ndarray:
    """Keys's bicubic kernel, with a = -1/2."""
    d = np.abs(distance)
    return np.where(
        d < 1, (1.5 * d - 2.5) * d * d + 1, (((d - 5) * d + 8) * d - 4) * -0.5 * (d < 2)
    )
