"""What every geometry provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.core.records import Record

REDUCTIONS = ("sum", "mean", "max")


class Synapses(NamedTuple):
    """A list of synapses, in any order.

    Synapse k joins source cell ``pre[k]`` to the ``post[k]``-th of the cells asked for. It carries
    ``weight * rate`` or, where there is a `centre`, ``weight * (rate - centre) ** 2``.
    """

    post: np.ndarray
    pre: np.ndarray
    weight: np.ndarray
    centre: np.ndarray | None = None

    @classmethod
    def from_rows(cls, post: np.ndarray, pre: np.ndarray, weight: np.ndarray) -> Synapses:
        """From one row of sources and weights for each of `post`. Zero weights are no synapses."""
        post, pre, weight = np.broadcast_arrays(post[:, None], pre, weight)
        used = weight != 0
        return cls(post[used], pre[used], weight[used])

    @classmethod
    def join(cls, parts: Sequence[Synapses]) -> Synapses:
        if not parts:
            return cls(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        columns = [column for column in zip(*parts, strict=True) if column[0] is not None]
        return cls(*map(np.concatenate, columns))


class Geometry(Record, ABC):
    """A pattern of synapses, in both of its forms: a list, and an array operation."""

    #: Mean and max are offered only where all synapses have the same weight.
    reductions: ClassVar[tuple[str, ...]] = REDUCTIONS

    @abstractmethod
    def layout(self, source: Layout) -> Layout:
        """The cells that it drives. They broadcast to the target population."""

    @abstractmethod
    def fan_in(self, source: Layout) -> np.ndarray:
        """The number of synapses on each of those cells. Broadcasts to (channel, position)."""

    @abstractmethod
    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        """The synapses on some of those cells, which may repeat."""

    @abstractmethod
    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        """The "sum" or "max" over each cell's synapses, from and to (channel, position).

        It keeps the dtype of `rates`. A cell with no synapse gets 0.
        """


def join_sheets(sheets: Sequence[np.ndarray]) -> np.ndarray:
    """The inverse of `Layout.split`."""
    return np.concatenate([sheet.reshape(len(sheet), -1) for sheet in sheets], axis=1)
