"""Global C2 of sparse prototypes, a vector of prototypes at a time.

All the channels at one position fit in a vector, from which each prototype's lane picks its own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.geometry import Patches
from v1circuits.runtime.simd import (
    LANES,
    ONE,
    buffer,
    choose,
    fma,
    kernel,
    load,
    outer,
    padded,
    smaller,
    splat,
    store,
)

_PLACES = 6
_TILE = (0,) * _PLACES


@kernel
def _nearest(
    source: Any,
    shapes: Any,
    blocks: Any,
    values: Any,
    channels: Any,
    fence: Any,
    tile: Any,
    out: Any,
) -> None:
    """`source` is on (position, lane). A block has a first position, a side and a first value."""
    for b in range(len(blocks)):
        start, n, first = blocks[b, 0], blocks[b, 1], blocks[b, 2]
        best = splat(np.inf, _TILE)
        for s in range(len(shapes)):
            height, width = shapes[s, 0], shapes[s, 1]
            for y in range(height - n + 1):
                for x in range(0, width - n + 1, _PLACES):
                    # Places past the last whole patch start at infinity.
                    past = max(0, x + _PLACES - (width - n + 1))
                    sums = outer(fence, past, splat(1, ONE), splat(0, _TILE))
                    place, column = start + y * width + x, 0
                    for tap in range(first, first + n * n * LANES, LANES):
                        rates = load(source, (place + column) * LANES, _TILE, LANES)
                        gap = choose(rates, channels, tap) - load(values, tap, ONE, LANES)
                        sums = fma(gap, gap, sums)
                        column += 1
                        if column == n:
                            place, column = place + width, 0
                    best = smaller(sums, best)
            start += height * width
        store(tile, 0, best, LANES)
        least = load(tile, 0, ONE, LANES)
        for k in range(1, _PLACES):
            least = smaller(least, load(tile, k * LANES, ONE, LANES))
        store(out, b * LANES, least, LANES)


class SparseAnywhere:
    """For boxes that hold every whole patch, and a `depth` of at most `LANES`."""

    def __init__(self, patches: Patches, values: np.ndarray) -> None:
        assert patches.channels is not None
        self._slots, taps, first = np.empty(len(patches.sizes), int), [], 0
        blocks: list[tuple[int, int, int]] = []
        for (group, n), members in sorted(patches.families.items()):
            for i in range(0, len(members), LANES):
                own = members[i : i + LANES]
                self._slots[own] = len(blocks) * LANES + np.arange(len(own))
                blocks.append((group, n, first))
                starts = patches.starts[np.resize(own, LANES)]
                taps.append((starts + np.arange(n * n)[:, None]).ravel())
                first += n * n * LANES
        order, fence = np.concatenate(taps), np.repeat(np.array([0, np.inf], np.float32), _PLACES)
        self._stored = padded(values[order]), patches.channels[order].astype(np.int32), fence
        self._blocks = np.array(blocks)

    def nearest(self, runs: np.ndarray, source: Layout, boxes: np.ndarray) -> np.ndarray:
        blocks, size = self._blocks * [source.positions, 1, 1], len(runs) * source.positions * LANES
        spread, out = buffer(size), buffer(len(blocks) * LANES)
        spread[:] = 0
        spread[:size].reshape(len(runs), -1, LANES)[..., : runs.shape[1]] = runs.swapaxes(1, 2)
        _nearest(spread, source.shapes, blocks, *self._stored, buffer(_PLACES * LANES), out)
        return out[self._slots]
