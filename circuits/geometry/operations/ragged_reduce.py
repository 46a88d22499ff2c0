"""The operation that pools each channel over a region of its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from v1circuits.core.arrays import Array, namespace
from v1circuits.core.layout import Layout
from v1circuits.geometry.operations.base import Operation, Synapses, join_sheets, reduced, runs


@dataclass(frozen=True, eq=False)
class RaggedReduce(Operation):
    """Pools each channel onto one cell, over some boxes of its own.

    Parameters
    ----------
    boxes : ndarray of int, (channel, box, 5)
        A box's sheet, its first row, its number of rows, its first column and its number of
        columns. A spare box has no rows.
    """

    boxes: np.ndarray

    def __post_init__(self) -> None:
        boxes = np.asarray(self.boxes)
        if boxes.dtype.kind not in "iu" or boxes.ndim != 3 or boxes.shape[2] != 5 or not boxes.size:
            self._refuse(f"needs whole numbers on (channel, box, 5), not the shape {boxes.shape}")
        vars(self)["boxes"] = np.ascontiguousarray(boxes, np.int32)

    def _target(self, source: Layout) -> Layout:
        if len(self.boxes) != source.channels:
            self._refuse(f"has boxes for {len(self.boxes)} channels, not {source.channels}")
        sheet, top, rows, left, columns = self.boxes.reshape(-1, 5).T.copy()
        heights, widths = source.shapes.T.astype(np.int32)
        if (
            self.boxes.min() < 0
            or sheet.max() >= len(heights)
            or (rows > heights.take(sheet) - top).any()
            or (columns > widths.take(sheet) - left).any()
        ):
            self._refuse(f"has a box that does not lie on {source}")
        if not self._fan_in(source).all():
            self._refuse("needs a box that is not empty for each channel")
        return Layout.of_shapes(source.channels, ((1, 1),))

    def _fan_in(self, source: Layout) -> np.ndarray:
        return np.einsum("cb,cb->c", self.boxes[..., 2], self.boxes[..., 4], dtype=int)[:, None]

    def _synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        sheet, top, rows, left, columns = self.boxes[cells].astype(np.int64).reshape(-1, 5).T
        box, place = runs(rows * columns)
        y, x = np.divmod(place, columns[box])
        post = box // self.boxes.shape[1]
        pre = source._index(cells[post], sheet[box], top[box] + y, left[box] + x)
        return Synapses(post, pre, np.ones(len(pre)))

    def _apply(self, rates: Array, source: Layout, reduction: str) -> Array:
        sheets, cells = source.split(rates), []
        for channel, boxes in enumerate(self.boxes.tolist()):
            parts = [
                sheets[s][..., channel, top : top + rows, left : left + columns]
                for s, top, rows, left, columns in boxes
                if rows and columns
            ]
            cells.append(reduced(join_sheets(parts), reduction, -1))
        return namespace(rates).stack(cells, axis=-1)[..., None]
