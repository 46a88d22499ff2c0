"""A geometry that brings each cell's neighbours to it, so that it can be compared with them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from v1circuits.core.layout import Axis, Layout, Sheet
from v1circuits.geometry.base import Geometry, Synapses, join_sheets


@dataclass(frozen=True, eq=False)
class Neighbours(Geometry):
    """One copy of the source's channels for each offset in a window, row by row.

    Parameters
    ----------
    size : the window's side. Only whole windows are kept.
    margin : first mirror each sheet by this many cells on every side, without repeating the end
        cell. A negative margin crops it.
    """

    size: int
    margin: int = 0

    def __post_init__(self) -> None:
        self._integer("size", most=63)
        self._integer("margin", least=-1000, most=1000)

    def pad(self, sheet: np.ndarray) -> np.ndarray:
        """A (channel, y, x) sheet with its margin."""
        m = self.margin
        if m < 0:
            return sheet[:, -m:m, -m:m]
        return np.pad(sheet, [(0, 0), (m, m), (m, m)], mode="reflect") if m else sheet

    def layout(self, source: Layout) -> Layout:
        def windows(axis: Axis) -> Axis:
            origin = axis.origin - self.margin * axis.step
            return Axis(axis.size + 2 * self.margin, origin, axis.step).windows(self.size)

        sheets = [Sheet(windows(y), windows(x)) for y, x in source.sheets]
        return source.with_sheets(sheets, source.channels * self.size**2)

    def fan_in(self, source: Layout) -> np.ndarray:
        return np.ones((1, 1), int)

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        channel, sheet, y, x = self.layout(source).locate(cells)
        dy, dx, channel = np.unravel_index(channel, (self.size, self.size, source.channels))
        indices = source.split(np.arange(source.size).reshape(source.channels, -1))
        pre = np.empty(len(cells), int)
        for s in np.unique(sheet):
            on = sheet == s
            pre[on] = self.pad(indices[s])[channel[on], y[on] + dy[on], x[on] + dx[on]]
        return Synapses(np.arange(len(cells)), pre, np.ones(len(cells)))

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        sheets = []
        for sheet in source.split(rates):
            windows = sliding_window_view(self.pad(sheet), (len(sheet), self.size, self.size))[0]
            sheets.append(windows.transpose(3, 4, 2, 0, 1).reshape(len(rates) * self.size**2, -1))
        return join_sheets(sheets) if len(sheets) > 1 else sheets[0]
