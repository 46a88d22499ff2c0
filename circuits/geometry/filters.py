"""Geometries that repeat one set of weights at every position."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from v1circuits.core.layout import Axis, Layout, Sheet
from v1circuits.geometry.base import Geometry, Synapses, join_sheets

_PATCH_ELEMENTS = 1 << 22


@dataclass(frozen=True, eq=False)
class FilterBank(Geometry):
    """Linear receptive fields, correlated with each sheet.

    Parameters
    ----------
    weights : (filter, source channel, y, x).
    stride : the step between cells.
    padding : "valid" keeps the fields that lie wholly on the sheet. "mirror" reflects the sheet at
        its borders, so that with a stride of 1 it keeps its size.
    """

    weights: np.ndarray
    stride: int = 1
    padding: str = "valid"

    reductions = ("sum",)

    def __post_init__(self) -> None:
        self._array("weights", 4)
        self._integer("stride")
        self._choice("padding", ("valid", "mirror"))

    def _margin(self, size: int) -> tuple[int, int]:
        return (size // 2, (size - 1) // 2) if self.padding == "mirror" else (0, 0)

    def _axis(self, axis: Axis, size: int) -> Axis:
        before, after = self._margin(size)
        padded = Axis(axis.size + before + after, axis.origin - before * axis.step, axis.step)
        return padded.windows(size, self.stride)

    def pad(self, sheet: np.ndarray) -> np.ndarray:
        """A (channel, y, x) sheet with the border that the filters read."""
        if self.padding == "valid":
            return sheet
        return np.pad(sheet, [(0, 0), *map(self._margin, self.weights.shape[2:])], mode="reflect")

    def layout(self, source: Layout) -> Layout:
        filters, channels, height, width = self.weights.shape
        if channels != source.channels:
            self._refuse("weights", f"read {channels} channels, but there are {source.channels}")
        sheets = [Sheet(self._axis(y, height), self._axis(x, width)) for y, x in source.sheets]
        return source.with_sheets(sheets, filters)

    def fan_in(self, source: Layout) -> np.ndarray:
        return np.count_nonzero(self.weights, axis=(1, 2, 3))[:, None]

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        channel, sheet, y, x = self.layout(source).locate(cells)
        c, dy, dx = np.nonzero(self.weights.any(axis=0))
        weights = self.weights[:, c, dy, dx]
        indices = source.split(np.arange(source.size).reshape(source.channels, -1))
        parts = []
        for s in np.unique(sheet):
            post = np.flatnonzero(sheet == s)
            padded = self.pad(indices[s])
            _, height, width = padded.shape
            corner = (y[post] * width + x[post]) * self.stride
            pre = padded.ravel()[corner[:, None] + (c * height + dy) * width + dx]
            parts.append(Synapses.from_rows(post, pre, weights[channel[post]]))
        return Synapses.join(parts)

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        matrix = self.weights.reshape(len(self.weights), -1).astype(rates.dtype)
        blocks = []
        for sheet in source.split(rates):
            patches = sliding_window_view(self.pad(sheet), self.weights.shape[1:])[0]
            patches = patches[:: self.stride, :: self.stride]
            rows = max(1, _PATCH_ELEMENTS // patches[0].size)
            for top in range(0, len(patches), rows):
                blocks.append(matrix @ patches[top : top + rows].reshape(-1, matrix.shape[1]).T)
        return np.concatenate(blocks, axis=1)


@dataclass(frozen=True, eq=False)
class ScaledFilters(Geometry):
    """One sheet for each filter bank, all from a single sheet: Serre et al.'s scales."""

    banks: tuple[FilterBank, ...]

    reductions = ("sum",)

    def __post_init__(self) -> None:
        self._records("banks", FilterBank)
        if len({len(bank.weights) for bank in self.banks}) != 1:
            self._refuse("banks", "must all have the same number of filters")

    def layout(self, source: Layout) -> Layout:
        if len(source.sheets) != 1:
            self._refuse("banks", f"read one sheet, but there are {len(source.sheets)}")
        parts = [bank.layout(source) for bank in self.banks]
        return source.with_sheets([part.sheets[0] for part in parts], parts[0].channels)

    def fan_in(self, source: Layout) -> np.ndarray:
        counts = np.hstack([bank.fan_in(source) for bank in self.banks])
        return np.repeat(counts, np.diff(self.layout(source).starts), axis=1)

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        channel, sheet, y, x = self.layout(source).locate(cells)
        parts = []
        for s in np.unique(sheet):
            post, bank = np.flatnonzero(sheet == s), self.banks[s]
            own = bank.layout(source).index(channel[post], 0, y[post], x[post])
            part = bank.synapses(source, own)
            parts.append(part._replace(post=post[part.post]))
        return Synapses.join(parts)

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        return join_sheets([bank.apply(rates, source, reduction) for bank in self.banks])
