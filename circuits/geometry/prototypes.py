"""The geometries of S2 and C2."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from v1circuits.core.layout import POINT, Layout, TooSmall
from v1circuits.geometry.base import Geometry, Synapses, join_sheets

#: Chosen by validation within training images. Mutch & Lowe's package has 0.0575.
POSITION_TOLERANCE = 0.11


@dataclass(frozen=True, eq=False)
class Prototypes(Geometry):
    """Gives each S2 cell its squared distance from a stored patch of the source.

    There is one channel for each prototype, on the source's own sheets. The patch of the cell at
    (y, x) starts at (y - n // 2, x - n // 2), and past the border it reads the nearest cell.

    Parameters
    ----------
    values : the patches end to end, each on (y, x, channel), or on (y, x) if they are sparse.
    sizes : each patch's side n.
    groups : which run of `depth` source channels each reads: the class that it came from.
    depth : the number of channels in a run.
    channels : for sparse prototypes, the one channel of the run that each of `values` reads.
    """

    values: np.ndarray
    sizes: np.ndarray
    groups: np.ndarray
    depth: int
    channels: np.ndarray | None = None

    reductions = ("sum",)

    def __post_init__(self) -> None:
        self._array("values", 1, np.float32)
        self._array("sizes", 1, np.int16)
        self._array("groups", 1, np.int32)
        self._integer("depth")
        self._require(self.sizes.min() > 0, "sizes", "positive")
        ok = self.groups.shape == self.sizes.shape and self.groups.min() >= 0
        self._require(ok, "groups", "one number, 0 or more, for each prototype")
        if self.channels is not None:
            self._array("channels", 1, np.int16)
            ok = self.channels.shape == self.values.shape
            ok = ok and self.channels.min() >= 0 and self.channels.max() < self.depth
            self._require(ok, "channels", f"one number below {self.depth} for each value")
        self._require(len(self.values) == self.starts[-1], "values", f"{self.starts[-1]} numbers")

    @classmethod
    def from_patches(
        cls, patches: Sequence[np.ndarray], groups: Sequence[int], sparse: bool = False
    ) -> Prototypes:
        """From (channel, n, n) patches. Sparse ones keep the strongest channel at each position."""
        depth = len(patches[0])
        rows = np.concatenate([patch.reshape(depth, -1).T for patch in patches])
        values, channels = (rows.max(axis=1), rows.argmax(axis=1)) if sparse else (rows, None)
        sizes = np.array([patch.shape[-1] for patch in patches])
        return cls(values.ravel(), sizes, np.array(groups), depth, channels)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each patch starts in `values`, and then their length."""
        lengths = self.sizes.astype(np.int64) ** 2 * (self.depth if self.channels is None else 1)
        return np.concatenate([[0], np.cumsum(lengths)])

    def taps(self, prototype: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The channel in its run, the row, the column and the value of each of its synapses."""
        own = slice(*self.starts[prototype : prototype + 2])
        place = np.arange(own.stop - own.start)
        if self.channels is None:
            place, channel = np.divmod(place, self.depth)
        else:
            channel = self.channels[own].astype(np.int64)
        row, column = np.divmod(place, int(self.sizes[prototype]))
        return channel, row, column, self.values[own]

    def patch(self, prototype: int) -> np.ndarray:
        """One prototype on (channel, y, x), with NaN where it has no synapse."""
        channel, row, column, value = self.taps(prototype)
        patch = np.full((self.depth, row[-1] + 1, column[-1] + 1), np.nan)
        patch[channel, row, column] = value
        return patch

    def take(self, kept: np.ndarray) -> Prototypes:
        """Only the `kept` prototypes."""
        own = np.concatenate([np.arange(self.starts[p], self.starts[p + 1]) for p in kept])
        channels = None if self.channels is None else self.channels[own]
        return Prototypes(
            self.values[own], self.sizes[kept], self.groups[kept], self.depth, channels
        )

    def layout(self, source: Layout) -> Layout:
        needed = (int(self.groups.max()) + 1) * self.depth
        if needed > source.channels or source.channels % self.depth:
            self._refuse("groups", f"read {needed} channels, but there are {source.channels}")
        return source.with_sheets(source.sheets, len(self.sizes))

    def fan_in(self, source: Layout) -> np.ndarray:
        return np.diff(self.starts)[:, None]

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        prototype, sheet, y, x = self.layout(source).locate(cells)
        parts = []
        for p in np.unique(prototype):
            post = np.flatnonzero(prototype == p)
            channel, dy, dx, value = self.taps(p)
            on, half = sheet[post, None], int(self.sizes[p]) // 2
            rows = np.clip(y[post, None] - half + dy, 0, source.shapes[on, 0] - 1)
            columns = np.clip(x[post, None] - half + dx, 0, source.shapes[on, 1] - 1)
            pre = source.index(int(self.groups[p]) * self.depth + channel, on, rows, columns)
            centre = np.tile(value.astype(float), len(post))
            parts.append(Synapses(post.repeat(len(value)), pre.ravel(), np.ones(pre.size), centre))
        return Synapses.join(parts)

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        result = np.empty((len(self.sizes), source.positions), rates.dtype)
        for (group, n), members in self.families.items():
            patches = np.stack([self.patch(p).ravel() for p in members])
            used, patches = ~np.isnan(patches) * 1.0, np.nan_to_num(patches)
            margin = (n // 2, (n - 1) // 2)
            sheets = []
            # In float64, because the three terms nearly cancel at a good match.
            for sheet in source.split(rates[group * self.depth :][: self.depth].astype(float)):
                padded = np.pad(sheet, [(0, 0), margin, margin], mode="edge")
                x = sliding_window_view(padded, (self.depth, n, n)).reshape(-1, used.shape[1]).T
                sheets.append(used @ (x * x) - 2 * patches @ x + (patches**2).sum(1)[:, None])
            result[members] = np.maximum(join_sheets(sheets), 0)
        return result

    @cached_property
    def families(self) -> dict[tuple[int, int], list[int]]:
        """The prototypes of each group and size."""
        families: dict[tuple[int, int], list[int]] = {}
        for p, key in enumerate(zip(self.groups.tolist(), self.sizes.tolist(), strict=True)):
            families.setdefault(key, []).append(p)
        return families


@dataclass(frozen=True, eq=False)
class Region(Geometry):
    """Pools each S2 channel onto one C2 cell, over the places where its whole patch fits.

    Parameters
    ----------
    sizes : each prototype's side.
    anchors : for limited C2, (prototype, 3): the sheet that each was sampled on, and its centre's y
        and x as fractions of the image. Without them, C2 is global.
    scale_tolerance, position_tolerance : how far from its anchor a limited cell pools, in sheets,
        and as a fraction of the image's height and width. Where no whole patch lies that near, it
        reads the nearest one, so no feature is ever missing.
    """

    sizes: np.ndarray
    anchors: np.ndarray | None = None
    scale_tolerance: int = 1
    position_tolerance: float = POSITION_TOLERANCE

    def __post_init__(self) -> None:
        self._array("sizes", 1, np.int16)
        self._require(self.sizes.min() > 0, "sizes", "positive")
        self._integer("scale_tolerance", least=0, most=100)
        self._number("position_tolerance", above=0, below=10)
        if self.anchors is not None:
            self._array("anchors", 2)
            ok = self.anchors.shape == (len(self.sizes), 3) and np.abs(self.anchors).max() < 1000
            self._require(ok, "anchors", "a sheet, a y and an x for each prototype")

    def take(self, kept: np.ndarray) -> Region:
        """Only the cells of the `kept` prototypes."""
        anchors = None if self.anchors is None else self.anchors[kept]
        return self.replace(sizes=self.sizes[kept], anchors=anchors)

    def boxes(self, source: Layout) -> np.ndarray:
        """(prototype, box, 5): a sheet, then the first y, the rows, the first x and the columns.

        These are of the patches' top left corners. A box that is not used has no rows.
        """
        n = self.sizes.astype(np.int64)[:, None]
        fitting = (source.shapes.min(axis=1) >= np.arange(n.max() + 1)[:, None])[n[:, 0]]
        last = len(source.sheets) - 1
        if self.anchors is None:
            sheet = np.tile(np.arange(last + 1), (len(n), 1))
        else:
            coarsest = last - fitting[:, ::-1].argmax(axis=1)
            home = np.clip(self.anchors[:, 0].astype(np.int64), fitting.argmax(axis=1), coarsest)
            sheet = home[:, None] + np.arange(-self.scale_tolerance, self.scale_tolerance + 1)
        used = (sheet >= 0) & (sheet <= last)
        sheet = np.clip(sheet, 0, last)
        used &= np.take_along_axis(fitting, sheet, axis=1)
        columns = [sheet]
        for k, extent in enumerate(source.field):
            size, origin, step = (
                np.array(v)[sheet] for v in zip(*(s[k] for s in source.sheets), strict=True)
            )
            first, final = np.zeros_like(sheet), np.maximum(size - n, 0)
            if self.anchors is not None:
                at = (self.anchors[:, k + 1, None] * extent - 0.5 - origin) / step - (n - 1) / 2
                reach = np.maximum(self.position_tolerance * extent / step, 0.5) + 1e-9
                first, final = (
                    np.clip(edge, 0, final) for edge in (np.ceil(at - reach), np.floor(at + reach))
                )
            columns += [first, (final - first + 1) * used]
        return np.stack(columns, axis=-1).astype(np.int32)

    def layout(self, source: Layout) -> Layout:
        if len(self.sizes) != source.channels:
            self._refuse("sizes", f"has {len(self.sizes)} entries for {source.channels} channels")
        if self.sizes.max() > source.shapes.min(axis=1).max():
            raise TooSmall
        return source.with_sheets([POINT])

    def fan_in(self, source: Layout) -> np.ndarray:
        boxes = self.boxes(source).astype(np.int64)
        return (boxes[..., 2] * boxes[..., 4]).sum(axis=1, keepdims=True)

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        boxes = self.boxes(source)[cells].astype(np.int64)
        sheet, top, rows, left, columns = boxes.reshape(-1, 5).T
        areas = rows * columns
        box = np.arange(len(areas)).repeat(areas)
        y, x = np.divmod(np.arange(len(box)) - (np.cumsum(areas) - areas)[box], columns[box])
        post = box // boxes.shape[1]
        half = self.sizes[cells[post]] // 2
        pre = source.index(cells[post], sheet[box], top[box] + half + y, left[box] + half + x)
        return Synapses(post, pre, np.ones(len(pre)))

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        sheets, reduce = source.split(rates), np.max if reduction == "max" else np.sum
        result = np.empty((len(rates), 1), rates.dtype)
        for p, boxes in enumerate(self.boxes(source).tolist()):
            half = int(self.sizes[p]) // 2
            result[p] = reduce(
                [
                    reduce(sheets[s][p, top + half :, left + half :][:rows, :columns])
                    for s, top, rows, left, columns in boxes
                    if rows
                ]
            )
        return result
