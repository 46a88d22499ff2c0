"""S2 and C2 in one step.

If S2's rate never rises with distance, its max over a region is its formula applied to the least
distance there. So only the distances in each region are found, and the formula runs once a cell.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from v1circuits.backends.fast.filtering import interleave
from v1circuits.backends.fast.simd import (
    LANES,
    ONE,
    WIDE,
    buffer,
    fma,
    kernel,
    least,
    load,
    outer,
    padded,
    slide,
    smaller,
    splat,
    store,
    total,
)
from v1circuits.backends.fast.sparse import sparse_search
from v1circuits.backends.fast.steps import Layouts, Rates, Step, parameters_of, respond
from v1circuits.core.layout import Layout
from v1circuits.geometry import Prototypes, Region
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

_BLOCK = 10 if WIDE else 5
_PAIR = (0, 0)
_SPAN = 2 * LANES
_TILE = _PAIR * _BLOCK
_CHECK = 16

Search = Callable[[np.ndarray], np.ndarray]


@kernel
def _add_squares(sums: Any, rates: Any, centre: Any) -> Any:
    gap = rates - centre
    return fma(gap, gap, sums)


@kernel
def _add_square(sums: Any, source: Any, offset: int, centre: Any) -> Any:
    return _add_squares(sums, load(source, offset, ONE, LANES), centre)


@kernel
def _nearest_in_rows(
    source: Any, corner: int, line: int, columns: int, depth: int,
    values: Any, first: int, n: int, like: Any,
) -> Any:  # fmt: skip
    """Over as many rows as `like` has items. Places one above another share all but one load."""
    best, run = np.float32(np.inf), n * depth
    for place in range(corner, corner + columns * depth, depth):
        # Two sets of sums take turns, so that neither waits for its last addition.
        even, odd = splat(0, like), splat(0, like)
        row, offset = 0, 0
        while row < n:
            top, tap = place + row * line + offset, first + row * run + offset
            window = load(source, top, like, line)
            even = _add_squares(even, window, load(values, tap, ONE, LANES))
            window = slide(window, load(source, top + len(like) * line, ONE, LANES))
            odd = _add_squares(odd, window, load(values, tap + run, ONE, LANES))
            window = slide(window, load(source, top + (len(like) + 1) * line, ONE, LANES))
            even = _add_squares(even, window, load(values, tap + 2 * run, ONE, LANES))
            window = slide(window, load(source, top + (len(like) + 2) * line, ONE, LANES))
            odd = _add_squares(odd, window, load(values, tap + 3 * run, ONE, LANES))
            offset += LANES
            if offset == run:
                row, offset = row + 4, 0
        best = min(best, total(even + odd))
    return best


@kernel
def _nearest_along_patch(
    source: Any, stride: int, depth: int, sheets: Any, patches: Any, boxes: Any, out: Any
) -> None:
    """For small regions. `source` is on (group, position, channel). Vectors run along a patch."""
    values, starts, sizes, groups = patches
    for p in range(len(sizes)):
        best = np.float32(np.inf)
        for box in range(boxes.shape[1]):
            s, top, rows, left = (
                boxes[p, box, 0],
                boxes[p, box, 1],
                boxes[p, box, 2],
                boxes[p, box, 3],
            )
            line = sheets[s, 2] * depth
            corner = groups[p] * stride + (sheets[s, 0] + left) * depth + top * line
            while rows > 0:
                job = source, corner, line, boxes[p, box, 4], depth, values, starts[p], sizes[p]
                height = rows if rows <= 5 else 3 if rows == 6 else 4
                if height == 1:
                    found = _nearest_in_rows(*job, (0,))
                elif height == 2:
                    found = _nearest_in_rows(*job, (0, 0))
                elif height == 3:
                    found = _nearest_in_rows(*job, (0, 0, 0))
                elif height == 4:
                    found = _nearest_in_rows(*job, (0, 0, 0, 0))
                else:
                    found = _nearest_in_rows(*job, (0, 0, 0, 0, 0))
                best, corner, rows = min(best, found), corner + height * line, rows - height
        out[p] = best


@kernel
def _nearest_along_sheet(
    source: Any, depth: int, sheets: Any, patches: Any, taps: Any, boxes: Any, fence: Any, out: Any
) -> None:
    """For any patch. `source` is on (channel, position), and vectors run along a sheet's rows."""
    values, starts, _, groups = patches
    positions = sheets[-1, 0]
    corners, fences = np.empty(positions + 3, np.int64), np.empty(positions + 3, np.int64)
    out[:] = np.inf
    # Small sheets first, which set a bar for the large ones, and one at a time, to stay in cache.
    for box in range(boxes.shape[1] - 1, -1, -1):
        for p in range(len(groups)):
            s, top, left = boxes[p, box, 0], boxes[p, box, 1], boxes[p, box, 3]
            width, right, count = sheets[s, 2], left + boxes[p, box, 4], 0
            for y in range(top, top + boxes[p, box, 2]):
                for x in range(left, right, LANES):
                    corners[count] = groups[p] * depth * positions + sheets[s, 0] + y * width + x
                    fences[count] = max(0, x + LANES - right)
                    count += 1
            for i in range(count, count + 3):
                corners[i], fences[i] = corners[0], fences[0]
            patch, own = values[starts[p] : starts[p + 1]], taps[starts[p] : starts[p + 1]]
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
                        d0 = _add_square(d0, source, c0 + offset, centre)
                        d1 = _add_square(d1, source, c1 + offset, centre)
                        d2 = _add_square(d2, source, c2 + offset, centre)
                        d3 = _add_square(d3, source, c3 + offset, centre)
                    # Sums only grow, so these places are out once none is ahead.
                    nearest = least(smaller(smaller(d0, d1), smaller(d2, d3)))
                    if nearest >= out[p]:
                        break
                out[p] = min(out[p], nearest)


@kernel
def _unfold(
    source: Any, positions: int, depth: int, height: int, width: int, n: int,
    centre: Any, planes: Any, energy: Any, offsets: Any,
) -> int:  # fmt: skip
    """Copy a sheet once for each column of a patch, so that whole patches lie at adjacent places.

    Fill in each place's squared norm and each tap's offset, and return the number of places.
    """
    columns = width - n + 1
    count, area = (height - n + 1) * columns, height * columns
    plane = (area + 2 * LANES - 1) // LANES * LANES
    for x in range(n):
        for channel in range(depth):
            to = (x * depth + channel) * plane
            for y in range(height):
                for i in range(0, columns, LANES):
                    row = load(source, channel * positions + y * width + x + i, ONE, LANES)
                    store(planes, to + y * columns + i, row - splat(centre, ONE), LANES)
            for y in range(n):
                offsets[(x * depth + channel) * n + y] = to + y * columns
    for i in range(0, area, LANES):
        sums = splat(0, ONE)
        for k in range(n * depth):
            sums = _add_square(sums, planes, k * plane + i, splat(0, ONE))
        store(energy, i, sums, LANES)
    for i in range(0, count, LANES):
        sums = splat(0, ONE)
        for y in range(n):
            sums = sums + load(energy, i + y * columns, ONE, LANES)
        store(energy, i, sums, LANES)
    store(energy, count, splat(np.inf, _PAIR), LANES)
    return count


@kernel
def _nearest_anywhere(
    source: Any, depth: int, sheets: Any, families: Any, weights: Any,
    centre: Any, planes: Any, energy: Any, out: Any,
) -> None:  # fmt: skip
    """For global C2: the least |x|² - 2 x·p, with a block of prototypes sharing each load."""
    positions = sheets[-1, 0]
    offsets = np.empty(depth * families[:, 1].max() ** 2, np.int64)
    ones, tile = np.ones(_BLOCK, np.float32), np.empty(_BLOCK * _SPAN, np.float32)
    for f in range(len(families)):
        group, n, blocks = families[f, 0], families[f, 1], families[f, 2]
        taps = n * n * depth
        for s in range(len(sheets) - 1):
            height, width = sheets[s, 1], sheets[s, 2]
            if min(height, width) < n:
                continue
            sheet = source[group * depth * positions + sheets[s, 0] :]
            count = _unfold(
                sheet, positions, depth, height, width, n, centre, planes, energy, offsets
            )
            for b in range(blocks):
                first = families[f, 3] + b * taps * _BLOCK
                store(tile, 0, splat(np.inf, _TILE), LANES)
                for base in range(0, count, _SPAN):
                    sums = outer(ones, 0, load(energy, base, _PAIR, LANES), splat(0, _TILE))
                    for t in range(taps):
                        x = load(planes, base + offsets[t], _PAIR, LANES)
                        sums = outer(weights, first + t * _BLOCK, x, sums)
                    store(tile, 0, smaller(sums, load(tile, 0, _TILE, LANES)), LANES)
                for k in range(_BLOCK):
                    low = load(tile, k * _SPAN, ONE, LANES)
                    high = load(tile, k * _SPAN + LANES, ONE, LANES)
                    slot = families[f, 4] + b * _BLOCK + k
                    out[slot] = min(out[slot], least(smaller(low, high)))


def _sheets(source: Layout) -> np.ndarray:
    """Each sheet's first position, height and width. A last row holds the number of positions."""
    return np.column_stack([source.starts, np.vstack([source.shapes, [0, 0]])])


def _global_search(prototypes: Prototypes) -> Callable[[Layout], Search]:
    depth = prototypes.depth
    # Distances do not change with a shift, and their three terms cancel less after one.
    centre = np.float32(prototypes.values.mean())
    families, blocks, weight, slot = [], [], 0, 0
    slots, norms = np.empty(len(prototypes.sizes), int), np.empty(len(prototypes.sizes), np.float32)
    for (group, n), members in sorted(prototypes.families.items()):
        own = prototypes.starts[members, None] + np.arange(n * n * depth)
        patches = prototypes.values[own].reshape(-1, n, n, depth).transpose(0, 2, 3, 1) - centre
        patches = patches.reshape(len(members), -1)
        blocks.append(interleave(-2 * patches, _BLOCK))
        families.append((group, n, len(blocks[-1]), weight, slot))
        slots[members], norms[members] = slot + np.arange(len(members)), (patches**2).sum(axis=1)
        weight, slot = weight + blocks[-1].size, slot + len(blocks[-1]) * _BLOCK
    table, weights = np.array(families), np.concatenate([block.ravel() for block in blocks])

    def prepare(source: Layout) -> Search:
        sheets, area = _sheets(source), int(source.shapes.prod(axis=1).max()) + 2 * LANES
        room = int(prototypes.sizes.max()) * depth * area

        def search(rates: np.ndarray) -> np.ndarray:
            out, planes, energy = np.full(slot, np.inf, np.float32), buffer(room), buffer(area)
            planes[:] = energy[:] = 0
            _nearest_anywhere(
                padded(rates), depth, sheets, table, weights, centre, planes, energy, out
            )
            return np.maximum(out[slots] + norms, 0)

        return search

    return prepare


def _regional_search(prototypes: Prototypes, region: Region) -> Callable[[Layout], Search]:
    # In order of class, so that both the prototypes and their source stream through the cache
    order = np.argsort(prototypes.groups, kind="stable")
    prototypes, region, back = prototypes.take(order), region.take(order), np.argsort(order)
    depth, sizes = prototypes.depth, prototypes.sizes.astype(np.int64)
    patches = (
        padded(prototypes.values),
        prototypes.starts,
        sizes,
        prototypes.groups.astype(np.int64),
    )
    fence = np.repeat(np.array([0, np.inf], np.float32), LANES)
    whole_vectors = prototypes.channels is None and not (sizes * depth % LANES + sizes % 4).any()
    if not whole_vectors:
        # The largest values first, since they rule out most places soonest
        each = [np.column_stack(prototypes.taps(p)) for p in range(len(sizes))]
        table = np.concatenate([own[np.argsort(-own[:, 3], kind="stable")] for own in each])
        patches, taps = (
            (padded(table[:, 3]), *patches[1:]),
            table[:, :3].astype(np.int16, order="C"),
        )

    def prepare(source: Layout) -> Search:
        sheets, boxes = _sheets(source), region.boxes(source)

        def search(rates: np.ndarray) -> np.ndarray:
            out = np.empty(len(sizes), np.float32)
            if not whole_vectors:
                _nearest_along_sheet(padded(rates), depth, sheets, patches, taps, boxes, fence, out)
                return out[back]
            runs = rates.reshape(-1, depth, source.positions).swapaxes(1, 2)
            runs = runs if runs[0].flags.c_contiguous else np.ascontiguousarray(runs)
            # The kernel takes an address and a stride, so runs that lie apart need no copy.
            _nearest_along_patch(runs[0], runs.strides[0] // 4, depth, sheets, patches, boxes, out)
            return out[back]

        return search

    return prepare


def matching_step(circuit: Circuit, projection: Projection) -> Step | None:
    region, afferents = projection.geometry, circuit.afferents(projection.source)
    if not isinstance(region, Region) or projection.reduction != "max" or len(afferents) != 1:
        return None
    s2, (afferent,) = circuit.population(projection.source), afferents
    prototypes = afferent.geometry
    if (
        not isinstance(prototypes, Prototypes)
        or not np.array_equal(prototypes.sizes, region.sizes)
        or afferent.role != "excitatory"
        or s2.drive.counted
        or s2.drive.trend(afferent.input, s2.parameters) != -1
    ):
        return None
    if region.anchors is None and prototypes.channels is None:
        searcher = _global_search(prototypes)
    elif region.anchors is None and prototypes.depth <= LANES:
        searcher = sparse_search(prototypes)
    else:
        searcher = _regional_search(prototypes, region)
    constants = parameters_of(s2, len(region.sizes), np.float32)

    def prepare(layouts: Layouts) -> Callable[[Rates], np.ndarray]:
        search = searcher(layouts[afferent.source])

        def match(rates: Rates) -> np.ndarray:
            distances = search(rates[afferent.source])[:, None]
            return respond(s2, afferents, [distances], constants, np.float32)

        return match

    return Step((afferent.source,), prepare)
