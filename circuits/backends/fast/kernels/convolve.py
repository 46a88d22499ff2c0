"""The compiled form of a convolution."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from v1circuits.backends.fast.kernels.gather import gatherer
from v1circuits.core.layout import Layout
from v1circuits.geometry import Gather, Pick
from v1circuits.runtime.simd import (
    LANES,
    ONE,
    SLACK,
    WIDE,
    buffer,
    kernel,
    load,
    outer,
    readable,
    splat,
    store,
)

# A tile of accumulators is some filters by some vectors of positions.
_VECTORS = 4 if WIDE else 2
_SPAN = _VECTORS * LANES
_POSITIONS = (0,) * _VECTORS


def interleave(weights: np.ndarray, block: int) -> np.ndarray:
    """(filter, tap) weights as (block, tap, filter in block), filled up with zeros."""
    filled = np.pad(weights, [(0, -len(weights) % block), (0, 0)])
    return np.ascontiguousarray(filled.reshape(-1, block, filled.shape[1]).swapaxes(1, 2), "f4")


@kernel
def _correlate(
    source: Any, shapes: Any, taps: Any, weights: Any, field: Any, tile: Any, scratch: Any, out: Any
) -> None:
    """Treat each sheet as one long row, and drop the positions whose fields wrap around."""
    positions = 0
    for s in range(len(shapes)):
        positions += shapes[s, 0] * shapes[s, 1]
    blocks, count, block = weights.shape
    offsets = np.empty(count, np.int64)
    start, written = 0, 0
    for s in range(len(shapes)):
        height, width = shapes[s, 0], shapes[s, 1]
        lines, columns = height - field[0] + 1, width - field[1] + 1
        for t in range(count):
            offsets[t] = taps[t, 0] * positions + start + taps[t, 1] * width + taps[t, 2]
        length = ((lines - 1) * width + columns + _SPAN - 1) // _SPAN * _SPAN
        for b in range(blocks):
            for base in range(0, length, _SPAN):
                sums = splat(0, tile)
                for t in range(count):
                    x = load(source, base + offsets[t], _POSITIONS, LANES)
                    sums = outer(weights, (b * count + t) * block, x, sums)
                store(scratch, 0, sums, LANES)
                for k in range(block):
                    x = load(scratch, k * _SPAN, _POSITIONS, LANES)
                    store(scratch, block * _SPAN + k * length + base, x, LANES)
            for k in range(min(block, len(out) - b * block)):
                for y in range(lines):
                    origin = block * _SPAN + k * length + y * width
                    to = (b * block + k) * out.shape[1] + written + y * columns
                    if columns < LANES:
                        for i in range(columns):
                            out[b * block + k, written + y * columns + i] = scratch[origin + i]
                    else:
                        for i in range(0, columns, LANES):
                            j = min(i, columns - LANES)
                            store(out, to + j, load(scratch, origin + j, ONE, LANES), LANES)
        start += height * width
        written += lines * columns


class Filters:
    """Weights on (filter, channel, y, x), in the order in which the kernel reads them.

    The kernel has a stride of 1. For another, the rows and columns of each phase become channels.
    """

    def __init__(self, weights: np.ndarray, stride: int) -> None:
        self._stride, self._phases = stride, [min(stride, n) for n in weights.shape[2:]]
        down, across = self._phases
        weights = np.pad(
            weights, [(0, 0), (0, 0), *((0, -n % min(stride, n)) for n in weights.shape[2:])]
        )
        filters, channels, height, width = weights.shape
        self._field = height // down, width // across
        weights = weights.reshape(filters, channels, -1, down, self._field[1], across)
        weights = weights.transpose(0, 3, 5, 1, 2, 4).reshape(filters, -1, *self._field)
        self.taps = np.ascontiguousarray(np.argwhere(weights.any(axis=0)))
        self._block = 1 if len(weights) == 1 else 4 if len(weights) <= 8 else 6
        if self.taps.size:
            self._weights = interleave(weights[:, *self.taps.T], self._block)

    def on(self, source: Layout, target: Layout) -> Callable[[np.ndarray], np.ndarray]:
        if self._stride == 1:
            return self._on(source, target)
        (dy, dx), picks = np.indices(self._phases).reshape(2, -1, 1, 1), []
        for sheet, sides in enumerate(target.sides):
            y, x = (
                self._stride * np.arange(n + m - 1) for n, m in zip(sides, self._field, strict=True)
            )
            picks.append(Pick(sheet, dy + y[:, None], dx + x))
        gather = Gather(picks)
        phases = gather._target(source)
        split, correlate = gatherer(gather, source, phases, 0), self._on(phases, target)
        return lambda rates: correlate(split(rates))

    def _on(self, source: Layout, target: Layout) -> Callable[[np.ndarray], np.ndarray]:
        room = self._block * (max(sheet.size for sheet in source.sheets) + 2 * _SPAN) + SLACK
        tile = (0,) * (self._block * _VECTORS)
        arguments = source.shapes, self.taps, self._weights, self._field, tile

        def correlate(rates: np.ndarray) -> np.ndarray:
            out = np.empty((target.channels, target.positions), np.float32)
            _correlate(readable(rates), *arguments, buffer(room), out)
            return out

        return correlate
