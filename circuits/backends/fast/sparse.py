"""Global C2 of sparse prototypes, a vector of prototypes at a time.

All the channels at one position fit in a vector, from which each prototype's lane picks its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from v1circuits.backends.fast.simd import (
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
from v1circuits.core.layout import Layout
from v1circuits.geometry import Prototypes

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


def sparse_search(prototypes: Prototypes) -> Callable[[Layout], Callable[[np.ndarray], np.ndarray]]:
    """For a `depth` of at most `LANES`."""
    assert prototypes.channels is not None
    slots, taps, first = np.empty(len(prototypes.sizes), int), [], 0
    blocks: list[tuple[int, int, int]] = []
    for (group, n), members in sorted(prototypes.families.items()):
        for i in range(0, len(members), LANES):
            own = members[i : i + LANES]
            slots[own] = len(blocks) * LANES + np.arange(len(own))
            blocks.append((group, n, first))
            taps.append(
                (prototypes.starts[np.resize(own, LANES)] + np.arange(n * n)[:, None]).ravel()
            )
            first += n * n * LANES
    order, depth = np.concatenate(taps), prototypes.depth
    values, channels = padded(prototypes.values[order]), prototypes.channels[order].astype(np.int32)
    fence = np.repeat(np.array([0, np.inf], np.float32), _PLACES)

    def prepare(source: Layout) -> Callable[[np.ndarray], np.ndarray]:
        table = np.array(blocks) * [source.positions, 1, 1]

        def search(rates: np.ndarray) -> np.ndarray:
            runs = rates.reshape(-1, depth, source.positions).swapaxes(1, 2)
            size = len(runs) * source.positions * LANES
            spread, out = buffer(size), buffer(len(table) * LANES)
            spread[:] = 0
            spread[:size].reshape(len(runs), -1, LANES)[..., :depth] = runs
            _nearest(
                spread, source.shapes, table, values, channels, fence, buffer(_PLACES * LANES), out
            )
            return out[slots]

        return search

    return prepare
