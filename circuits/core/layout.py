"""Where a population's cells lie: channels, on one sheet for each scale.

A population's rates are one array on (channel, position). Positions run through the sheets in
turn, each row by row, and a cell's index is ``channel * positions + position``.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from v1circuits.errors import WiringError


class Axis(NamedTuple):
    """`size` cells, of which cell i is centred on pixel ``origin + i * step`` of the input."""

    size: int
    origin: float = 0.0
    step: float = 1.0

    @property
    def centres(self) -> np.ndarray:
        return self.origin + self.step * np.arange(self.size)

    def windows(self, size: int, stride: int = 1) -> Axis:
        """The axis of the windows that lie wholly on this one."""
        if size > self.size:
            raise TooSmall
        origin = self.origin + self.step * (size - 1) / 2
        return Axis((self.size - size) // stride + 1, origin, self.step * stride)

    def every(self, stride: int) -> Axis:
        """Every `stride`-th cell, with the margin shared between the two ends."""
        skipped = (self.size - 1) % stride // 2
        size = (self.size - 1) // stride + 1
        return Axis(size, self.origin + self.step * skipped, self.step * stride)


class Sheet(NamedTuple):
    """The cells of one scale."""

    y: Axis
    x: Axis

    @property
    def shape(self) -> tuple[int, int]:
        return self.y.size, self.x.size

    @property
    def size(self) -> int:
        return self.y.size * self.x.size


class TooSmall(Exception):
    """A geometry does not fit on its source. `Circuit.layouts` turns this into a message."""


POINT = Sheet(Axis(1), Axis(1))


@dataclass(frozen=True)
class Layout:
    """A population's channels and sheets. `field` is the input's height and width in pixels."""

    channels: int
    sheets: tuple[Sheet, ...] = (POINT,)
    field: tuple[int, int] = (1, 1)

    @classmethod
    def of_input(cls, shape: Sequence[int]) -> Layout:
        channels, height, width = shape
        return cls(channels, (Sheet(Axis(height), Axis(width)),), (height, width))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.channels, self.sheets, self.field))

    @cached_property
    def shapes(self) -> np.ndarray:
        """(sheet, 2): heights and widths."""
        return np.array([sheet.shape for sheet in self.sheets], dtype=np.int64)

    @cached_property
    def starts(self) -> np.ndarray:
        """The first position of each sheet, and then the number of positions."""
        return np.cumsum([0] + [sheet.size for sheet in self.sheets])

    @cached_property
    def positions(self) -> int:
        return sum(sheet.size for sheet in self.sheets)

    @property
    def size(self) -> int:
        """The number of cells."""
        return self.channels * self.positions

    def with_sheets(self, sheets: Sequence[Sheet], channels: int | None = None) -> Layout:
        return Layout(channels or self.channels, tuple(sheets), self.field)

    def split(self, rates: np.ndarray) -> list[np.ndarray]:
        """Views of (..., position) rates, as one (..., y, x) array for each sheet."""
        return [
            rates[..., start : start + sheet.size].reshape(*rates.shape[:-1], *sheet.shape)
            for start, sheet in zip(self.starts, self.sheets, strict=False)
        ]

    def locate(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The channel, sheet, y and x of each cell."""
        channel, position = np.divmod(cells, self.positions)
        sheet = np.searchsorted(self.starts, position, side="right") - 1
        y, x = np.divmod(position - self.starts[sheet], self.shapes[sheet, 1])
        return channel, sheet, y, x

    def index(
        self,
        channel: np.ndarray | int,
        sheet: np.ndarray | int,
        y: np.ndarray | int,
        x: np.ndarray | int,
    ) -> np.ndarray:
        """The inverse of `locate`."""
        return channel * self.positions + self.starts[sheet] + y * self.shapes[sheet, 1] + x

    def broadcast_index(self, cells: np.ndarray, part: Layout) -> np.ndarray:
        """For each of these cells, the cell of `part` that is broadcast to it."""
        if (part.channels, part.positions) == (self.channels, self.positions):
            return cells
        channel, sheet, y, x = self.locate(cells)
        sheet = np.minimum(sheet, len(part.sheets) - 1)
        spread = part.shapes[sheet].prod(axis=-1) > 1
        return part.index(channel % part.channels, sheet, y * spread, x * spread)

    def broadcast(self, values: np.ndarray, part: Layout) -> np.ndarray:
        """Turn (channel, position) values on `part` into an array that NumPy broadcasts to this."""
        if part.positions not in (1, self.positions):
            values = values[:, self.broadcast_index(np.arange(self.positions), part)]
        if len(values) not in (1, self.channels):
            values = np.tile(values, (self.channels // len(values), 1))
        return values

    def __str__(self) -> str:
        sheets = ", ".join("{}x{}".format(*sheet.shape) for sheet in self.sheets)
        return f"{self.channels} channels on sheets of {sheets}"


def merge(first: Layout, second: Layout) -> Layout:
    """The layout that both broadcast to.

    Channels repeat in turn to fill a multiple of their number. A sheet of one cell spreads over a
    larger one, and a lone one over every sheet.
    """
    few, many = sorted((first.channels, second.channels))
    sheets: Sequence[Sheet] | None = None
    if second.positions == 1:
        sheets = first.sheets
    elif first.positions == 1:
        sheets = second.sheets
    elif len(first.sheets) == len(second.sheets):
        pairs = list(zip(first.sheets, second.sheets, strict=True))
        if all(a.shape == b.shape or 1 in (a.size, b.size) for a, b in pairs):
            sheets = [a if a.size >= b.size else b for a, b in pairs]
    if sheets is None or many % few:
        raise WiringError(f"{second} do not fit {first}")
    return Layout(many, tuple(sheets), max(first.field, second.field))
