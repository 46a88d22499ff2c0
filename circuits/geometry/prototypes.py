"""The geometries of S2 and C2."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from v1circuits.core.layout import POINT, Axis, Layout, TooSmall
from v1circuits.errors import WiringError
from v1circuits.geometry.base import Geometry
from v1circuits.geometry.operations import (
    Operation,
    PatchDistance,
    Patches,
    RaggedReduce,
)

#: Chosen by validation within training images. Mutch & Lowe's package has 0.0575.
POSITION_TOLERANCE = 0.11


@dataclass(frozen=True, eq=False)
class Prototypes(Geometry):
    """Gives each S2 cell its squared distance from a stored patch of the source.

    There is one channel for each prototype, on the source's own sheets. The patch of the cell at
    (y, x) starts at (y - n // 2, x - n // 2), and past the border it reads the nearest cell.

    Parameters
    ----------
    values : array_like, (value,)
        The patches end to end, each on (y, x, channel), or on (y, x) if they are sparse.
    sizes : array_like of int, (prototype,)
        Each patch's side n.
    groups : array_like of int, (prototype,)
        Which run of `depth` source channels each reads: the class that it came from.
    depth : int
        The number of channels in a run.
    channels : array_like of int, (value,), optional
        For sparse prototypes, the one channel of the run that each of `values` reads.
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
        if self.channels is not None:
            self._array("channels", 1, np.int16)
        try:
            count = self._patches.starts[-1]
        except WiringError as error:
            raise WiringError(f"{self._label()}: {error}") from None
        self._require(len(self.values) == count, "values", f"{count} numbers")

    @cached_property
    def _patches(self) -> Patches:
        return Patches(self.sizes, self.groups, self.depth, self.channels)

    @classmethod
    def from_patches(
        cls, patches: Sequence[np.ndarray], groups: Sequence[int], sparse: bool = False
    ) -> Prototypes:
        """Store some patches.

        Parameters
        ----------
        patches : sequence of ndarray, (channel, n, n)
            Their sides may differ.
        groups : sequence of int
            Which run of channels each reads.
        sparse : bool
            Keep only the strongest channel at each position.

        Returns
        -------
        Prototypes
        """
        depth = len(patches[0])
        rows = np.concatenate([patch.reshape(depth, -1).T for patch in patches])
        values, channels = (rows.max(axis=1), rows.argmax(axis=1)) if sparse else (rows, None)
        sizes = np.array([patch.shape[-1] for patch in patches])
        return cls(values.ravel(), sizes, np.array(groups), depth, channels)

    def patch(self, prototype: int) -> np.ndarray:
        """Read one prototype.

        Parameters
        ----------
        prototype : int
            Its number.

        Returns
        -------
        ndarray, (channel, y, x)
            NaN where it has no synapse.
        """
        index, channel, row, column = self._patches.taps([range(len(self.sizes))[prototype]])
        patch = np.full((self.depth, row[-1] + 1, column[-1] + 1), np.nan)
        patch[channel, row, column] = self.values[index]
        return patch

    def take(self, kept: np.ndarray) -> Prototypes:
        """Keep some of the prototypes.

        Parameters
        ----------
        kept : ndarray of int
            Their numbers, in the new order.

        Returns
        -------
        Prototypes
        """
        own = self._patches.taps(kept)[0]
        channels = None if self.channels is None else self.channels[own]
        return Prototypes(
            self.values[own], self.sizes[kept], self.groups[kept], self.depth, channels
        )

    def layout(self, source: Layout) -> Layout:
        needed = (int(self.groups.max()) + 1) * self.depth
        if needed > source.channels or source.channels % self.depth:
            self._refuse("groups", f"read {needed} channels, but there are {source.channels}")
        return source.with_sheets(source.sheets, len(self.sizes))

    def operations(self, source: Layout) -> list[Operation]:
        return [PatchDistance(self._patches, self.values)]


@dataclass(frozen=True, eq=False)
class Region(Geometry):
    """Pools each S2 channel onto one C2 cell, over the places where its whole patch fits.

    Parameters
    ----------
    sizes : array_like of int, (prototype,)
        Each prototype's side.
    anchors : array_like, (prototype, 3), optional
        For limited C2: the sheet that each was sampled on, and its centre's y and x as fractions
        of the image. Without them, C2 is global.
    scale_tolerance : int
        How many sheets from its anchor a limited cell pools.
    position_tolerance : float
        How far from its anchor it pools, as a fraction of the image's height and width. Where no
        whole patch lies that near, it reads the nearest one, so no feature is ever missing.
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
        """Keep the cells of some of the prototypes.

        Parameters
        ----------
        kept : ndarray of int
            Their numbers, in the new order.

        Returns
        -------
        Region
        """
        anchors = None if self.anchors is None else self.anchors[kept]
        return self.replace(sizes=self.sizes[kept], anchors=anchors)

    def layout(self, source: Layout) -> Layout:
        if len(self.sizes) != source.channels:
            self._refuse("sizes", f"has {len(self.sizes)} entries for {source.channels} channels")
        if self._sides[-1] > max(map(min, source.sides)):
            raise TooSmall
        return source.with_sheets([POINT])

    def operations(self, source: Layout) -> list[Operation]:
        # Which sheets each cell reads is the same for most sizes of image.
        fits = tuple(bisect_right(self._sides, min(sides)) for sides in source.sides)
        sheet, _ = self._kept("_sheets", fits, self._sheets_read)
        boxes = np.empty((*sheet.shape, 5), np.int32)
        boxes[..., 0] = sheet
        for k, extent in enumerate(source.field):
            key = fits, k, extent, tuple(own[k] for own in source.sheets)
            # Images are mostly scaled to one shorter side.
            shared = extent == min(source.field)
            spans = self._kept("_shorter", key, self._spans) if shared else self._spans(key)
            boxes[..., 1 + 2 * k], boxes[..., 2 + 2 * k] = spans
        return [RaggedReduce(boxes)]

    @cached_property
    def _sides(self) -> list[int]:
        return np.unique(self.sizes).tolist()

    def _sheets_read(self, fits: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """On (prototype, box): a sheet, and whether it is used. Sheet s fits ``fits[s]`` sides."""
        fitting = np.searchsorted(self._sides, self.sizes)[:, None] < fits
        last = len(fits) - 1
        if self.anchors is None:
            sheet = np.tile(np.arange(last + 1), (len(fitting), 1))
        else:
            coarsest = last - fitting[:, ::-1].argmax(axis=1)
            home = np.clip(self.anchors[:, 0].astype(np.int64), fitting.argmax(axis=1), coarsest)
            sheet = home[:, None] + np.arange(-self.scale_tolerance, self.scale_tolerance + 1)
        used = (sheet >= 0) & (sheet <= last)
        sheet = np.clip(sheet, 0, last)
        return sheet, used & np.take_along_axis(fitting, sheet, axis=1)

    def _spans(self, key: tuple[tuple[int, ...], int, int, tuple[Axis, ...]]) -> np.ndarray:
        """On (prototype, box): the first cell along axis `k`, and the number of cells."""
        fits, k, extent, axes = key
        sheet, used = self._kept("_sheets", fits, self._sheets_read)
        n, (size, origin, step) = self.sizes.astype(np.int64)[:, None], np.array(axes).T
        # These are of a patch's corner, which lies n // 2 before its cell.
        first: Any = 0
        final = np.maximum(size.take(sheet) - n, 0)
        if self.anchors is not None:
            at = self.anchors[:, k + 1, None] * extent - 0.5 - origin.take(sheet)
            at = at / step.take(sheet) - (n - 1) / 2
            reach = (np.maximum(self.position_tolerance * extent / step, 0.5) + 1e-9).take(sheet)
            first, final = (
                np.minimum(np.maximum(edge, 0), final)
                for edge in (np.ceil(at - reach), np.floor(at + reach))
            )
        return np.array([(first + n // 2) * used, (final - first + 1) * used], np.int32)
