"""The search for any patch, in which vectors run along a sheet's rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from v1circuits.backends.fast.search.boxes import InBoxes, add_square, sheets_of
from v1circuits.core.layout import Layout
from v1circuits.geometry import Patches
from v1circuits.runtime.simd import (
    LANES,
    ONE,
    kernel,
    least,
    load,
    padded,
    smaller,
    splat,
    store_first,
)

_CHECK = 16


@kernel
def _search(
    source: Any, depth: int, sheets: Any, patches: Any, boxes: Any, fence: Any,
    listed: Any, firsts: Any, out: Any,
) -> None:  # fmt: skip
    """`source` is on (channel, position). With `listed`, every distance is kept there."""
    order, values, taps, starts, sizes, groups = patches
    positions = sheets[-1, 0]
    corners, fences = np.empty(positions + 3, np.int64), np.empty(positions + 3, np.int64)
    out[:] = np.inf
    # Small sheets first, which set a bar for the large ones, and one at a time, to stay in cache.
    for box in range(boxes.shape[1] - 1, -1, -1):
        for rank in range(len(order)):
            p = order[rank]
            s, half = boxes[p, box, 0], sizes[p] // 2
            top, left = boxes[p, box, 1] - half, boxes[p, box, 3] - half
            width, right, count = sheets[s, 2], left + boxes[p, box, 4], 0
            for y in range(top, top + boxes[p, box, 2]):
                for x in range(left, right, LANES):
                    corners[count] = groups[p] * depth * positions + sheets[s, 0] + y * width + x
                    fences[count] = max(0, x + LANES - right)
                    count += 1
            for i in range(count, count + 3):
                corners[i], fences[i] = corners[0], LANES
            span = slice(starts[rank], starts[rank + 1])
            patch, own = values[span], taps[span]
            for i in range(0, count, 4):
                c0, c1, c2, c3 = corners[i], corners[i + 1], corners[i + 2], corners[i + 3]
                # Lanes past the box start at infinity.
                d0, d1 = load(fence, fences[i], ONE, LANES), load(fence, fences[i + 1], ONE, LANES)
                d2 = load(fence, fences[i + 2], ONE, LANES)
                d3 = load(fence, fences[i + 3], ONE, LANES)
                nearest = np.float32(np.inf)
                for first in range(0, len(patch), _CHECK):
                    for t in range(np.uint64(first), np.uint64(min(first + _CHECK, len(patch)))):
                        centre = splat(patch[t], ONE)
                        offset = own[t, 0] * positions + own[t, 1] * width + own[t, 2]
                        d0 = add_square(d0, source, c0 + offset, centre)
                        d1 = add_square(d1, source, c1 + offset, centre)
                        d2 = add_square(d2, source, c2 + offset, centre)
                        d3 = add_square(d3, source, c3 + offset, centre)
                    if listed is None:
                        # Sums only grow, so these places are out once none is ahead.
                        nearest = least(smaller(smaller(d0, d1), smaller(d2, d3)))
                        if nearest >= out[p]:
                            break
                if listed is None:
                    out[p] = min(out[p], nearest)
                else:
                    firsts[p] = _append(listed, firsts[p], d0, LANES - fences[i])
                    firsts[p] = _append(listed, firsts[p], d1, LANES - fences[i + 1])
                    firsts[p] = _append(listed, firsts[p], d2, LANES - fences[i + 2])
                    firsts[p] = _append(listed, firsts[p], d3, LANES - fences[i + 3])


@kernel
def _append(listed: Any, to: int, distances: Any, count: int) -> int:
    store_first(listed, to, distances, count)
    return to + count


class AlongSheet(InBoxes):
    """It gives up on a place as soon as its sum has passed the least so far."""

    def __init__(self, patches: Patches, values: np.ndarray) -> None:
        # In order of class, and with the largest values first, which rule out most places soonest
        order = np.argsort(patches.groups, kind="stable")
        index, *reads = patches.taps(order)
        starts = np.append(0, np.cumsum(np.diff(patches.starts)[order]))
        ranked = np.lexsort((-values[index], np.arange(len(order)).repeat(np.diff(starts))))
        values, taps = padded(values[index[ranked]]), np.column_stack(reads)[ranked].astype("i2")
        self._patches = order, values, taps, starts, patches.sizes, patches.groups
        self._fence = np.repeat(np.array([0, np.inf], np.float32), LANES)

    def _run(self, runs: np.ndarray, source: Layout, boxes: np.ndarray, *job: Any) -> np.ndarray:
        out, sheets = np.empty(len(boxes), np.float32), sheets_of(source)
        _search(padded(runs), runs.shape[1], sheets, self._patches, boxes, self._fence, *job, out)
        return out
