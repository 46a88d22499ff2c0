"""Chooses the step for a projection, from its operations and the shape of the graph around it."""

from v1circuits.backends.arrays.steps import Step, pooling_of, rows
from v1circuits.backends.fast.chains.fusion import chain_step
from v1circuits.backends.fast.fusions.matching import matching_step
from v1circuits.backends.fast.fusions.overlaps import overlap_step
from v1circuits.backends.fast.fusions.products import product_step
from v1circuits.backends.fast.graph import Graph
from v1circuits.backends.fast.kernels.choice import compiled
from v1circuits.spec.parts import Projection

#: Each computes a projection without its source's rates, or declines.
FUSIONS = (product_step, overlap_step, matching_step, chain_step)


def tuned_step(graph: Graph, projection: Projection) -> Step:
    source, reduction = projection.source, pooling_of(projection)
    if graph.fusible(source):
        for fuse in FUSIONS:
            if step := fuse(graph, projection):
                return step
    lowering = graph.lowering(projection)
    pool, method = compiled(lowering, reduction, graph.preparations)
    return Step(
        (source,), lambda rates: lowering.silenced(pool(rows(rates[source])), reduction), method
    )
