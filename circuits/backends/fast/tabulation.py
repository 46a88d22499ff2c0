"""Pools many copies of a layer, one for each class, without ever holding them.

A kernel looks each cell up in its chain's table, and pools all the copies side by side. So any
cell, shipped or not, costs the same. A chain that no table fits is evaluated plainly.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from v1circuits.backends.fast.pooling import links_of, pooler, transpose
from v1circuits.backends.fast.simd import LANES, buffer, fma, kernel, larger, load, splat, store
from v1circuits.backends.fast.steps import Layouts, Rates, Step, rows
from v1circuits.backends.fast.tables import Chain
from v1circuits.geometry import Window
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

_PLAIN_CELLS = 1 << 16


@kernel
def _segments(links: Any, members: Any, axis: int, size: int) -> Any:
    """Cut an axis wherever a window starts or stops. Give the cuts, and each cut's rank."""
    sheets, spans, _ = links
    rank = np.zeros(size + 1, np.int64)
    for k in members:
        first = sheets[k, 6] + axis * sheets[k, 4]
        for i in range(first, first + sheets[k, 4 + axis]):
            rank[spans[i, 0]] = rank[spans[i, 1]] = 1
    cuts, count = np.empty(size + 1, np.int64), 0
    for i in range(size + 1):
        cuts[count] = i
        count += rank[i]
        rank[i] = count - 1
    return cuts[:count], rank


@kernel
def _pool_lookups(
    rates: Any, width: int, cuts: Any, table: Any, values: Any, is_max: bool, like: Any, out: Any
) -> None:
    """Pool a band of rows between each two `cuts`."""
    low, scale, intervals, knots, _, _ = table
    block, rows = values.shape[1], len(rates) // width
    for patch in range(len(cuts) - 1):
        result = splat(-np.inf if is_max else 0.0, like)
        for x in range(cuts[patch], cuts[patch + 1]):
            for y in range(rows):
                at = (rates[np.uint64(y * width + x)] - low) * scale
                knot = intervals[np.uint64(np.int32(at))]
                part = (at - knots[knot, 0]) * knots[knot, 1]
                below = load(values, knot * block, like, LANES)
                above = load(values, knot * block + block, like, LANES)
                rest, share = splat(np.float32(1) - part, like), splat(part, like)
                if is_max:
                    result = larger(fma(above, share, below * rest), result)
                else:
                    result = fma(above, share, fma(below, rest, result))
        store(out, patch * block, result, LANES)


@kernel
def _pool_lines(
    rates: Any, width: int, cuts: Any, values: Any, is_max: bool, like: Any, out: Any
) -> None:
    """The same, for rectified lines."""
    block, rows = values.shape[1], len(rates) // width
    slope, intercept = load(values, 0, like, LANES), load(values, block, like, LANES)
    floor = load(values, 2 * block, like, LANES)
    for patch in range(len(cuts) - 1):
        result = floor if is_max else splat(0, like)
        for x in range(cuts[patch], cuts[patch + 1]):
            for y in range(rows):
                line = fma(splat(rates[np.uint64(y * width + x)], like), slope, intercept)
                result = larger(line, result) if is_max else result + larger(line, floor)
        store(out, patch * block, result, LANES)


@kernel
def _pool_sheet(
    root: Any, table: Any, b: int, links: Any, members: Any, gain: Any,
    is_max: bool, like: Any, patches: Any, out: Any, stride: int,
) -> None:  # fmt: skip
    """Pool one channel of one sheet into each window that reads it.

    Windows overlap, so cells are first pooled into the patches between all the windows' edges.
    """
    sheets, spans, _ = links
    start, height, width = sheets[members[0], 0], sheets[members[0], 1], sheets[members[0], 2]
    y_cuts, _ = _segments(links, members, 0, height)
    x_cuts, x_rank = _segments(links, members, 1, width)
    values, block, rectified = table[4][b], table[4].shape[2], table[5]
    empty = splat(-np.inf if is_max else 0.0, like)
    for band in range(len(y_cuts) - 1):
        top, bottom = y_cuts[band], y_cuts[band + 1]
        rates = root[start + top * width : start + bottom * width]
        if rectified:
            _pool_lines(rates, width, x_cuts, values, is_max, like, patches)
        else:
            _pool_lookups(rates, width, x_cuts, table, values, is_max, like, patches)
        for k in members:
            to, lines, columns, row = sheets[k, 3], sheets[k, 4], sheets[k, 5], sheets[k, 6]
            first, stop = 0, 0
            for i in range(lines):
                first += spans[row + i, 1] <= top
                stop += spans[row + i, 0] <= top
            for j in range(columns):
                result = empty
                for patch in range(
                    x_rank[spans[row + lines + j, 0]], x_rank[spans[row + lines + j, 1]]
                ):
                    new = load(patches, patch * block, like, LANES)
                    result = larger(new, result) if is_max else result + new
                for i in range(first, stop):
                    cell = to + i * columns + j
                    old, weight = load(out, cell * stride, like, LANES), splat(gain[cell], like)
                    new = larger(old, result) if is_max else fma(result, weight, old)
                    store(out, cell * stride, new, LANES)


@kernel
def _pool(
    root: Any,
    table: Any,
    links: Any,
    gain: Any,
    is_max: bool,
    like: Any,
    patches: Any,
    out: Any,
    stride: int,
) -> None:
    """Pool one channel into `out`, whose positions are `stride` apart."""
    blocks, _, block = table[4].shape
    sheets = links[0]
    members = np.empty(len(sheets), np.int64)
    for b in range(blocks):
        for k in range(len(sheets)):
            count = 0
            for other in range(len(sheets)):
                members[count] = other
                count += sheets[other, 0] == sheets[k, 0]
            if members[0] == k:
                own, part = members[:count], out[b * block :]
                _pool_sheet(root, table, b, links, own, gain, is_max, like, patches, part, stride)


def tabulated_step(circuit: Circuit, projection: Projection) -> Step | None:
    geometry, is_max = projection.geometry, projection.reduction == "max"
    if not isinstance(geometry, Window):
        return None
    chain = Chain.ending_at(circuit, projection.source)
    if chain is None:
        return None
    depth, lanes, like = chain.depth, chain.blocks * chain.block, (0,) * chain.vectors

    def prepare(layouts: Layouts) -> Callable[[Rates], np.ndarray]:
        source = layouts[projection.source]
        links, positions = tuple(links_of(geometry, source)), geometry.layout(source).positions
        gain = np.ones(positions, np.float32)
        if projection.reduction == "mean":
            gain /= geometry.fan_in(source)[0]
        cells = positions * depth

        def pool(rates: Rates) -> np.ndarray:
            root = rows(rates[chain.root])
            if root.shape[1] != source.positions:
                root = root[
                    :, source.broadcast_index(np.arange(source.positions), layouts[chain.root])
                ]
            root = np.ascontiguousarray(root)
            tables = chain.tables(root)
            if tables is None:
                plain = pooler(geometry, source, is_max)
                parts = [plain(_plainly(chain, c, root[c])) * gain for c in range(depth)]
                return np.stack(parts, axis=1)
            pooled = buffer((cells + LANES) * lanes)
            pooled.fill(-np.inf if is_max else 0)
            patches = buffer(int(source.shapes.max()) * chain.block)
            for c, table in enumerate(tables):
                part = pooled[c * lanes :]
                _pool(
                    root[c], tuple(table), links, gain, is_max, like, patches, part, depth * lanes
                )
            stride = -(-cells // LANES) * LANES
            out = buffer(lanes * stride)
            transpose(pooled, cells, chain.copies, lanes, out, stride)
            copies = out[: chain.copies * stride].reshape(chain.copies, stride)[:, :cells]
            return copies.reshape(chain.copies, positions, depth).swapaxes(1, 2)

        return pool

    return Step((chain.root,), prepare, averages=True)


def _plainly(chain: Chain, channel: int, rates: np.ndarray) -> np.ndarray:
    step = max(1, _PLAIN_CELLS // chain.copies)
    return np.hstack([chain(channel, rates[i : i + step]) for i in range(0, len(rates), step)])
