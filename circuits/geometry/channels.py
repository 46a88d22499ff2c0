"""Geometries that stay at one position."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from v1circuits.core.labels import Labels, check_labels
from v1circuits.core.layout import Layout
from v1circuits.core.rounding import exact_means
from v1circuits.geometry.base import Geometry
from v1circuits.geometry.operations import (
    ChannelReduce,
    Convolve,
    Gather,
    Operation,
)


@dataclass(frozen=True, eq=False)
class OneToOne(Geometry):
    """Each cell drives the cell at its own place, or all those that it broadcasts to."""

    def layout(self, source: Layout) -> Layout:
        return source

    def operations(self, source: Layout) -> list[Operation]:
        return []


@dataclass(frozen=True, eq=False)
class AcrossChannels(Geometry):
    """Pools the channels at each position. To weigh them, use a `WeightMatrix`.

    Parameters
    ----------
    size : int, optional
        Pool each run of this many channels into one. By default, all of them.
    """

    size: int | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            self._integer("size")

    def layout(self, source: Layout) -> Layout:
        size = self.size or source.channels
        self._require(source.channels % size == 0, "size", f"a divisor of {source.channels}")
        return source.with_sheets(source.sheets, source.channels // size)

    def operations(self, source: Layout) -> list[Operation]:
        return [ChannelReduce(self.size or source.channels)]


@dataclass(frozen=True, eq=False)
class Repeat(Geometry):
    """Each channel drives a run of channels at its position: `AcrossChannels` reversed.

    A one-to-one projection broadcasts channels in turn, so a population that has both meets every
    pair of channels from its two sources.

    Parameters
    ----------
    size : int
        The length of a run.
    """

    size: int

    def __post_init__(self) -> None:
        self._integer("size")

    def layout(self, source: Layout) -> Layout:
        return source.with_sheets(source.sheets, source.channels * self.size)

    def operations(self, source: Layout) -> list[Operation]:
        return [Gather(channels=np.arange(source.channels).repeat(self.size))]


class Weighted(Geometry):
    """Base of those whose ``weights`` start with (channel, source channel), and have ``labels``."""

    weights: np.ndarray
    labels: Labels

    reductions = ("sum",)
    _annotations = ("labels",)

    def _weigh(self, axes: int, made: Labels) -> None:
        self._array("weights", axes)
        self._set("weights", self._frozen("weights", exact_means(self.weights)))
        if made and isinstance(self.labels, Mapping):
            outranked = "wavelength" if "frequency" in self.labels else ""
            self._set("labels", {k: v for k, v in made.items() if k != outranked} | {**self.labels})
        check_labels(self, len(self.weights))
        if not all(isinstance(own, float) and own > 0 for own in self.labels.get("wavelength", ())):
            self._refuse("label 'wavelength'", "must be positive numbers of the source's cells")

    def _check_source(self, source: Layout) -> None:
        if (channels := self.weights.shape[1]) != source.channels:
            self._refuse("weights", f"read {channels} channels, but there are {source.channels}")

    @property
    def _channels(self) -> int:
        return len(self.weights) if type(self).__module__.startswith(f"{__package__}.") else 1

    def replace(self, **changes: Any) -> Self:
        """Give a checked copy with some fields changed. Other weights do not keep its labels.

        Parameters
        ----------
        **changes
            The new values, by their fields' names.

        Returns
        -------
        Geometry
            Of the same class.
        """
        return super().replace(**({"labels": {}} if "weights" in changes else {}) | changes)


@dataclass(frozen=True, eq=False)
class WeightMatrix(Weighted):
    """Each channel reads all the channels at its position: ``weights @ rates``.

    Parameters
    ----------
    weights : array_like, (target channel, source channel)
        Of either sign. A weight of 0 is no synapse.
    labels : mapping of str to array_like
        What each target channel prefers, such as ``{"orientation": angles}``.

    Examples
    --------
    >>> WeightMatrix([[1, -1]]).apply(np.array([[5.0], [2.0]]), Layout(2))
    array([[3.]])
    """

    weights: np.ndarray
    labels: Labels = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self._weigh(2, {})

    def layout(self, source: Layout) -> Layout:
        self._check_source(source)
        return source.with_sheets(source.sheets, len(self.weights))

    def operations(self, source: Layout) -> list[Operation]:
        return [Convolve(self._filters)]

    @cached_property
    def _filters(self) -> np.ndarray:
        """One view for all sizes, since kernels and gradients know an array by its identity."""
        return self.weights[..., None, None]


@dataclass(frozen=True, eq=False)
class Paired(Geometry):
    """Another geometry, with its channels sent to those that have the same labels.

    A circuit puts it round a geometry that needs it, and works that out again after each edit.

    Parameters
    ----------
    geometry : Geometry
        The one that was given.
    channels : array_like of int, (channel,)
        Which of that one's channels each of the target's reads.
    """

    geometry: Geometry
    channels: np.ndarray

    def __post_init__(self) -> None:
        self._require(isinstance(self.geometry, Geometry), "geometry", "a geometry")
        self._array("channels", 1, np.int64)
        self._set("reductions", self.geometry.reductions)

    def layout(self, source: Layout) -> Layout:
        own = self.geometry._cached_layout(source)
        return own.with_sheets(own.sheets, len(self.channels))

    def operations(self, source: Layout) -> list[Operation]:
        return [*self.geometry.lower(source).operations, Gather(channels=self.channels)]
