"""The search for small regions, in which vectors run along a patch's rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from v1circuits.backends.fast.search.boxes import InBoxes, add_squares, sheets_of
from v1circuits.core.layout import Layout
from v1circuits.geometry import Patches
from v1circuits.runtime.simd import (
    LANES,
    ONE,
    buffer,
    interleaved,
    kernel,
    load,
    load_first,
    padded,
    slide,
    splat,
    store,
    total,
)

#: The most channels in a run, which are all held in registers at once
_DEEPEST = 64


@kernel
def _in_rows(
    source: Any, corner: int, line: int, columns: int, depth: int,
    values: Any, first: int, n: int, listed: Any, to: int, spill: Any, like: Any,
) -> Any:  # fmt: skip
    """Over as many rows as `like` has items. Places one above another share all but one load."""
    best, run = np.float32(np.inf), n * depth
    for column in range(columns):
        # Two sets of sums take turns, so that neither waits for its last addition.
        even, odd = splat(0, like), splat(0, like)
        place, row, offset = corner + column * depth, 0, 0
        while row < n:
            top, tap = place + row * line + offset, first + row * run + offset
            window = load(source, top, like, line)
            even = add_squares(even, window, load(values, tap, ONE, LANES))
            window = slide(window, load(source, top + len(like) * line, ONE, LANES))
            odd = add_squares(odd, window, load(values, tap + run, ONE, LANES))
            window = slide(window, load(source, top + (len(like) + 1) * line, ONE, LANES))
            even = add_squares(even, window, load(values, tap + 2 * run, ONE, LANES))
            window = slide(window, load(source, top + (len(like) + 2) * line, ONE, LANES))
            odd = add_squares(odd, window, load(values, tap + 3 * run, ONE, LANES))
            offset += LANES
            if offset == run:
                row, offset = row + 4, 0
        if listed is None:
            best = min(best, total(even + odd))
        else:
            store(spill, 0, even + odd, LANES)
            for k in range(len(like)):
                listed[to + k * columns + column] = total(load(spill, k * LANES, ONE, LANES))
    return best


@kernel
def _by_position(runs: Any, start: int, stride: int, positions: int, like: Any, out: Any) -> None:
    """Copy one run from (channel, position) to (position, channel)."""
    for first in range(0, positions if positions >= LANES else 0, LANES):
        at = min(first, positions - LANES)
        store(out, at * len(like), interleaved(load(runs, start + at, like, stride)), LANES)
    for channel in range(len(like) if positions < LANES else 0):
        rates = load_first(runs, start + channel * stride, ONE, positions)
        store(out, len(out) - LANES, rates, LANES)
        out[channel : positions * len(like) : len(like)] = out[len(out) - LANES :][:positions]


@kernel
def _search(
    runs: Any, strides: Any, like: Any, sheets: Any, patches: Any, boxes: Any,
    source: Any, listed: Any, firsts: Any, out: Any,
) -> None:  # fmt: skip
    """With `listed`, every distance is kept there. `like` has an item for each channel of a run."""
    order, values, starts, sizes, groups = patches
    depth, group, spill = np.int64(len(like)), -1, np.empty(5 * LANES, np.float32)
    for rank in range(len(order)):
        p, best = order[rank], np.float32(np.inf)
        if groups[p] != group:
            group = groups[p]
            _by_position(runs, group * strides[0], strides[1], sheets[-1, 0], like, source)
        n, to = sizes[p], np.int64(0) if listed is None else firsts[p]
        for box in range(boxes.shape[1]):
            s, rows, columns = boxes[p, box, 0], boxes[p, box, 2], boxes[p, box, 4]
            top, left = boxes[p, box, 1] - n // 2, boxes[p, box, 3] - n // 2
            line = sheets[s, 2] * depth
            corner = (sheets[s, 0] + left) * depth + top * line
            while rows > 0:
                job = source, corner, line, columns, depth, values, starts[rank], n, listed, to
                height = rows if rows <= 5 else 3 if rows == 6 else 4
                if height == 1:
                    found = _in_rows(*job, spill, (0,))
                elif height == 2:
                    found = _in_rows(*job, spill, (0, 0))
                elif height == 3:
                    found = _in_rows(*job, spill, (0, 0, 0))
                elif height == 4:
                    found = _in_rows(*job, spill, (0, 0, 0, 0))
                else:
                    found = _in_rows(*job, spill, (0, 0, 0, 0, 0))
                best, corner, rows = min(best, found), corner + height * line, rows - height
                to += height * columns
        out[p] = best


class AlongPatch(InBoxes):
    """For dense patches whose rows are whole vectors, and come in fours."""

    @staticmethod
    def fits(patches: Patches) -> bool:
        sizes = patches.sizes
        dense = patches.channels is None and patches.depth <= _DEEPEST
        return dense and not (sizes * patches.depth % LANES + sizes % 4).any()

    def __init__(self, patches: Patches, values: np.ndarray) -> None:
        # In order of class, so that both the patches and their source stream through the cache
        order, starts = np.argsort(patches.groups, kind="stable"), patches.starts
        values = padded(np.concatenate([values[starts[p] : starts[p + 1]] for p in order]))
        lengths = np.diff(starts)[order]
        self._patches = order, values, np.cumsum(lengths) - lengths, patches.sizes, patches.groups

    def _run(self, runs: np.ndarray, source: Layout, boxes: np.ndarray, *job: Any) -> np.ndarray:
        depth, runs = runs.shape[1], runs if runs.strides[2] == 4 else np.ascontiguousarray(runs)
        # The kernel takes an address and strides, so channels that lie apart need no copy.
        where = runs[0, 0], np.array(runs.strides) // 4, (0,) * depth
        out, run = np.empty(len(boxes), np.float32), buffer(depth * source.positions)
        _search(*where, sheets_of(source), self._patches, boxes, run, *job, out)
        return out
