"""Pools the products of gates with signals, without holding them and skipping shut gates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from v1circuits.backends.fast.simd import LANES, ONE, fma, kernel, load, splat, store
from v1circuits.backends.fast.steps import Layouts, Rates, Step, is_product, rows
from v1circuits.core.layout import Layout
from v1circuits.geometry import Geometry, Grid, OneToOne, Repeat, SoftGrid, WholeField
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection


def product_step(circuit: Circuit, projection: Projection) -> Step | None:
    """For a sum over regions of ``g * x``, where each channel of g meets every channel of x."""
    pool, afferents = projection.geometry, circuit.afferents(projection.source)
    regional = isinstance(pool, SoftGrid | Grid | WholeField)
    if not regional or projection.reduction == "max" or len(afferents) != 2:
        return None
    signal, gate = sorted(afferents, key=lambda p: isinstance(p.geometry, Repeat))
    depth = circuit.channels[signal.source]
    if not (
        is_product(circuit.population(projection.source), afferents)
        and isinstance(signal.geometry, OneToOne)
        and gate.geometry == Repeat(depth)
        and circuit.channels[projection.source] == circuit.channels[gate.source] * depth
    ):
        return None

    def prepare(layouts: Layouts) -> Callable[[Rates], np.ndarray]:
        products = layouts[projection.source]
        regions, axons = pool.layout(products).positions, _axons(pool, products)
        width = -(-depth // LANES) * LANES

        def spread(rates: Rates, name: str) -> np.ndarray:
            layout = products.with_sheets(products.sheets, layouts[name].channels)
            values = layout.broadcast(rows(rates[name]), layouts[name])
            return np.broadcast_to(values, (layout.channels, layout.positions))

        def transmit(rates: Rates) -> np.ndarray:
            gates = np.require(spread(rates, gate.source), requirements="C")
            signals = np.zeros((products.positions, width), np.float32)
            signals[:, :depth] = spread(rates, signal.source).T
            sums = np.zeros((len(gates), regions, width), np.float32)
            _accumulate(gates, signals, *axons, sums)
            return sums[..., :depth].swapaxes(1, 2)

        return transmit

    return Step((gate.source, signal.source), prepare)


def _axons(pool: Geometry, source: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One channel's synapses by source: where each position's start, their regions and weights."""
    single = source.with_sheets(source.sheets, 1)
    post, pre, weight, _ = pool.synapses(single, np.arange(pool.layout(single).size))
    order = np.argsort(pre, kind="stable")
    starts = np.searchsorted(pre[order], np.arange(single.size + 1))
    return starts.astype(np.int32), post[order].astype(np.int32), weight[order].astype(np.float32)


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
