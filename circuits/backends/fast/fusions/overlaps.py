"""Sums, across channels, the products of cells with their neighbours, without holding them."""

from __future__ import annotations

import numpy as np

from v1circuits.backends.arrays.steps import Rates, Step, rows
from v1circuits.backends.fast.graph import Graph
from v1circuits.backends.fast.kernels.choice import compiled
from v1circuits.backends.fast.kernels.gather import is_separable
from v1circuits.geometry import ChannelReduce, Gather
from v1circuits.runtime.jit import compiler
from v1circuits.spec.parts import Projection


def overlap_step(graph: Graph, projection: Projection) -> Step | None:
    """For a sum over each run of channels of ``p * q``, where q holds shifted copies of a sheet."""
    factors = sorted(graph.factors(projection.source), key=lambda p: len(graph.operations(p)))
    match graph.operations(projection), [graph.operations(p) for p in factors]:
        case (ChannelReduce(size),), [(), (*_, Gather(picks, None, None) as shifts)] if picks:
            own, other = factors
        case _:
            return None
    lowering, here = graph.lowering(other), graph.layouts[own.source]
    there, shifted = lowering.layouts[-2:]
    if not (
        "max" not in (projection.reduction, other.reduction)
        and (other.reduction == "sum" or (lowering.fan_in == 1).all())
        and here.channels == there.channels == size
        and np.array_equal(here.shapes, shifted.shapes)
        and is_separable(shifts)
        and not shifts._has_gaps(there)
        and all((np.diff(x) == 1).all() for _, _, x in picks)
    ):
        return None
    before, _ = compiled(lowering, "sum", graph.preparations, slice(-1))
    copies = shifted.channels // size
    corners = [
        (np.resize(y, (copies, y.shape[1])), np.resize(x[..., 0], copies)) for _, y, x in picks
    ]

    def transmit(rates: Rates) -> np.ndarray:
        sheets = there.split(before(rows(rates[other.source])))
        out = np.zeros((copies, here.positions), np.float32)
        for k, p in enumerate(here.split(rows(rates[own.source]))):
            q = np.ascontiguousarray(sheets[picks[k].sheet])
            _overlaps(np.ascontiguousarray(p), q, *corners[k], out, here.starts[k])
        return out

    method = "ChannelReduce of products with shifted copies, in one kernel"
    return Step((own.source, other.source), transmit, method, (projection.source,))


@compiler(fastmath={"contract"})
def _overlaps(
    p: np.ndarray, q: np.ndarray, lines: np.ndarray, lefts: np.ndarray, out: np.ndarray, start: int
) -> None:
    channels, height, width = p.shape
    for y in range(height):
        for k in range(len(out)):
            total = out[k, start + y * width :]
            for c in range(channels):
                own, other = p[c, y], q[c, lines[k, y], lefts[k] :]
                for x in range(width):
                    total[x] += own[x] * other[x]
