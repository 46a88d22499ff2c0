"""The operation that pools channels."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from v1circuits.core.arrays import Array, reshaped
from v1circuits.core.layout import Layout
from v1circuits.geometry.operations.base import Operation, Synapses, from_rows, reduced


@dataclass(frozen=True, eq=False)
class ChannelReduce(Operation):
    """Pools each run of channels into one, at each position.

    Parameters
    ----------
    size : int
        The length of a run. It divides the number of channels.
    """

    size: int

    def _target(self, source: Layout) -> Layout:
        if not isinstance(self.size, Integral) or self.size < 1 or source.channels % self.size:
            self._refuse(f"needs a size that divides {source.channels}, not {self.size!r}")
        return source.with_sheets(source.sheets, source.channels // self.size)

    def _fan_in(self, source: Layout) -> np.ndarray:
        return np.full((1, 1), self.size)

    def _synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        run, position = np.divmod(cells[:, None], source.positions)
        pre = (run * self.size + np.arange(self.size)) * source.positions + position
        return from_rows(np.arange(len(cells)), pre, np.ones(1))

    def _apply(self, rates: Array, source: Layout, reduction: str) -> Array:
        return reduced(reshaped(rates, 2, -1, self.size, source.positions), reduction, -2)
