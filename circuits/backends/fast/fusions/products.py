"""Pools the products of gates with signals, without holding them and skipping shut gates."""

from __future__ import annotations

from typing import Any

import numpy as np

from v1circuits.backends.arrays.steps import Rates, Runs, Step, rows
from v1circuits.backends.fast.graph import Graph
from v1circuits.geometry import Gather, SeparableReduce
from v1circuits.imaging.separable import (
    COLUMNS,
    LINES,
    START,
    TO,
    WIDTH,
    X_SPANS,
    X_WEIGHTS,
    Y_SPANS,
    Y_WEIGHTS,
    Links,
)
from v1circuits.runtime.simd import LANES, ONE, fma, kernel, load, splat, store
from v1circuits.spec.parts import Projection

#: With more synapses than this from each product, holding them and pooling in two passes is less.
_MOST_AXONS = 32


def product_step(graph: Graph, projection: Projection) -> Step | None:
    """For a separable sum of ``g * x``, where each channel of g meets every channel of x."""
    factors = sorted(graph.factors(projection.source), key=lambda p: len(graph.operations(p)))
    match graph.operations(projection), [graph.operations(p) for p in factors]:
        case (SeparableReduce() as pool,), [(), (Gather(None, channels, None),)]:
            signal, gate = (factor.source for factor in factors)
        case _:
            return None
    layouts, products = graph.layouts, graph.layouts[projection.source]
    lowering, depth = graph.lowering(projection), layouts[signal].channels
    repeated = np.arange(layouts[gate].channels).repeat(depth)
    if (
        projection.reduction == "max"
        or len(repeated) != products.channels
        or channels is None
        or not np.array_equal(channels, repeated)
        or (count := int(lowering.fan_in.sum())) > _MOST_AXONS * products.positions
    ):
        return None
    regions = lowering.layouts[-1].positions
    axons = _axons(tuple(Links.of(pool.links, products.sides)), products.positions, count)
    width = -(-depth // LANES) * LANES

    def spread(rates: Rates, name: str) -> np.ndarray:
        layout = products.with_sheets(products.sheets, layouts[name].channels)
        values = layout.broadcast(rows(rates[name]), layouts[name])
        return np.broadcast_to(values, (layout.channels, layout.positions))

    def transmit(rates: Rates) -> np.ndarray | Runs:
        gates = np.require(spread(rates, gate), requirements="C")
        signals = np.zeros((products.positions, width), np.float32)
        signals[:, :depth] = spread(rates, signal).T
        if not np.isfinite(signals).all():  # A shut gate would hide it.
            return lowering.apply(
                (gates[:, None] * signals.T[:depth]).reshape(products.channels, -1)
            )
        sums = np.zeros((len(gates), regions, width), np.float32)
        _accumulate(gates, signals, *axons, sums)
        return Runs(sums[..., :depth].swapaxes(1, 2))

    method = "SeparableReduce of products, in one kernel that skips shut gates"
    return Step((gate, signal), transmit, method, (projection.source,))


@kernel
def _axons(links: Any, positions: int, count: int) -> Any:
    """One channel's synapses by source: where each position's start, their regions and weights."""
    table, spans, weights = links
    starts = np.zeros(positions + 2, np.int32)
    regions, gains = np.empty(count, np.int32), np.empty(count, np.float32)
    for placing in range(2):  # Count each position's, and then put them in their places.
        for link in table:
            for cell in range(link[LINES] * link[COLUMNS]):
                down = spans[link[Y_SPANS] + cell // link[COLUMNS]]
                across = spans[link[X_SPANS] + cell % link[COLUMNS]]
                for y in range(down[1] - down[0]):
                    for x in range(across[1] - across[0]):
                        by_y = weights[link[Y_WEIGHTS] + down[2] + y]
                        gain = by_y * weights[link[X_WEIGHTS] + across[2] + x]
                        p = link[START] + (down[0] + y) * link[WIDTH] + across[0] + x
                        if gain and placing:
                            regions[starts[p + 1]], gains[starts[p + 1]] = link[TO] + cell, gain
                        starts[p + 2 - placing] += gain != 0
        for p in range(0 if placing else positions + 1):
            starts[p + 1] += starts[p]
    return starts, regions, gains


@kernel
def _accumulate(
    gates: Any, signals: Any, starts: Any, regions: Any, weights: Any, sums: Any
) -> None:
    positions, width = signals.shape
    opened = np.empty(positions, np.int32)
    for k in range(len(gates)):
        # Listed first, without a branch: which gates are open cannot be predicted.
        count = 0
        for p in range(positions):
            opened[count] = p
            count += gates[k, p] != 0
        for p in opened[:count]:
            for s in range(starts[p], starts[p + 1]):
                gain = splat(gates[k, p] * weights[s], ONE)
                to = (k * sums.shape[1] + regions[s]) * width
                for c in range(0, width, LANES):
                    x = load(signals, p * width + c, ONE, LANES)
                    store(sums, to + c, fma(x, gain, load(sums, to + c, ONE, LANES)), LANES)
