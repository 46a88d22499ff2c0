"""Sums, across channels, the products of cells with their neighbours, without holding them."""

from __future__ import annotations

from collections.abc import Callable

import numba
import numpy as np

from v1circuits.backends.fast.steps import Layouts, Rates, Step, is_product, rows
from v1circuits.geometry import AcrossChannels, Neighbours, OneToOne
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection


def overlap_step(circuit: Circuit, projection: Projection) -> Step | None:
    """For a pool over each run of channels of ``p * q``, where q holds p's neighbours."""
    pool, afferents = projection.geometry, circuit.afferents(projection.source)
    if not isinstance(pool, AcrossChannels) or projection.reduction == "max" or len(afferents) != 2:
        return None
    own, other = sorted(afferents, key=lambda p: isinstance(p.geometry, Neighbours))
    neighbours = other.geometry
    if not (
        is_product(circuit.population(projection.source), afferents)
        and isinstance(own.geometry, OneToOne)
        and isinstance(neighbours, Neighbours)
        and circuit.channels[own.source] == circuit.channels[other.source] == pool.size
    ):
        return None

    def prepare(layouts: Layouts) -> Callable[[Rates], np.ndarray]:
        here, there = layouts[own.source], layouts[other.source]
        target, windows = layouts[projection.source], neighbours.layout(there)

        def transmit(rates: Rates) -> np.ndarray:
            p, q = rows(rates[own.source]), rows(rates[other.source])
            if here.positions != windows.positions or windows.positions != target.positions:
                # One of the two is broadcast over the other's positions.
                q = target.broadcast(neighbours.apply(q, there, "sum"), windows)
                return pool.apply(target.broadcast(p, here) * q, target, "sum")
            out = np.zeros((neighbours.size**2, target.positions), np.float32)
            for a, b, start in zip(here.split(p), there.split(q), target.starts, strict=False):
                a, b = np.ascontiguousarray(a), np.ascontiguousarray(neighbours.pad(b))
                _overlaps(a, b, out, start)
            return out

        return transmit

    return Step((own.source, other.source), prepare)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _overlaps(p: np.ndarray, q: np.ndarray, out: np.ndarray, start: int) -> None:
    channels, height, width = p.shape
    side = q.shape[1] - height + 1
    for y in range(height):
        for k in range(side * side):
            total = out[k, start + y * width :]
            for c in range(channels):
                own, other = p[c, y], q[c, y + k // side, k % side :]
                for x in range(width):
                    total[x] += own[x] * other[x]
