"""The compiled form of filter banks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from v1circuits.backends.fast.simd import (
    LANES,
    ONE,
    SLACK,
    WIDE,
    buffer,
    kernel,
    load,
    outer,
    padded,
    splat,
    store,
)
from v1circuits.backends.fast.steps import Layouts, Rates, Step, rows
from v1circuits.core.layout import Layout
from v1circuits.geometry import FilterBank, ScaledFilters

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


@kernel
def _mirror(rates: Any, shapes: Any, field: Any, out: Any) -> None:
    """`FilterBank.pad` for every sheet, end to end."""
    read, to = 0, 0
    for _ in range(len(rates)):
        for s in range(len(shapes)):
            height, width = shapes[s, 0], shapes[s, 1]
            before, after = field[1] // 2, (field[1] - 1) // 2
            for y in range(-(field[0] // 2), height + (field[0] - 1) // 2):
                row = read + _reflect(y, height) * width
                whole = width // LANES * LANES
                for x in range(0, whole, LANES):
                    store(out, to + before + x, load(rates, row + x, ONE, LANES), LANES)
                for x in range(-before, 0):
                    out[to + before + x] = rates.flat[row + _reflect(x, width)]
                for x in range(whole, width + after):
                    out[to + before + x] = rates.flat[row + _reflect(x, width)]
                to += before + width + after
            read += height * width


@kernel
def _reflect(i: int, size: int) -> int:
    while size > 1 and not 0 <= i < size:
        i = -i if i < 0 else 2 * size - 2 - i
    return min(max(i, 0), size - 1)


class _Bank:
    def __init__(self, bank: FilterBank) -> None:
        self.bank = bank
        self.taps = np.ascontiguousarray(np.argwhere(bank.weights.any(axis=0)))
        filters = len(bank.weights)
        self.block = 1 if filters == 1 else 4 if filters <= 8 else 6
        self.weights = interleave(bank.weights[:, *self.taps.T], self.block)

    def prepare(self, source: Layout) -> Callable[[np.ndarray], np.ndarray]:
        bank, field = self.bank, self.bank.weights.shape[2:]
        target, mirrored = bank.layout(source), bank.padding == "mirror"
        shapes = source.shapes + (np.array(field) - 1) * mirrored
        room = self.block * (int(shapes.prod(axis=1).max()) + 2 * _SPAN) + SLACK
        cells = source.channels * int(shapes.prod(axis=1).sum())
        tile = (0,) * (self.block * _VECTORS)

        def correlate(rates: np.ndarray) -> np.ndarray:
            if mirrored:
                flat = buffer(cells)
                _mirror(np.ascontiguousarray(rates), source.shapes, field, flat)
            else:
                flat = padded(rates)
            out = np.empty((target.channels, target.positions), np.float32)
            _correlate(flat, shapes, self.taps, self.weights, field, tile, buffer(room), out)
            return out

        return correlate


def filter_step(source: str, geometry: FilterBank | ScaledFilters) -> Step | None:
    banks = geometry.banks if isinstance(geometry, ScaledFilters) else (geometry,)
    if any(bank.stride > 1 or not bank.weights.any() for bank in banks):
        return None
    compiled = [_Bank(bank) for bank in banks]

    def prepare(layouts: Layouts) -> Callable[[Rates], np.ndarray]:
        parts = [bank.prepare(layouts[source]) for bank in compiled]
        if len(parts) == 1:
            return lambda rates: parts[0](rows(rates[source]))
        return lambda rates: np.hstack([part(rows(rates[source])) for part in parts])

    return Step((source,), prepare)
