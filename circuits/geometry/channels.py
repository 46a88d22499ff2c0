"""Geometries that stay at one position."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.geometry.base import Geometry
from v1circuits.geometry.operations import (
    ChannelReduce,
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
    """Pools the channels at each position. To weigh them, use a 1x1 `FilterBank`.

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
