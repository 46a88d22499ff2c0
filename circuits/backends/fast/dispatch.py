"""Chooses the tuned step for a projection, from the shape of the graph around it."""

from v1circuits.backends.fast.filtering import filter_step
from v1circuits.backends.fast.matching import matching_step
from v1circuits.backends.fast.overlaps import overlap_step
from v1circuits.backends.fast.pooling import pooling_step
from v1circuits.backends.fast.products import product_step
from v1circuits.backends.fast.steps import Step
from v1circuits.backends.fast.tabulation import tabulated_step
from v1circuits.geometry import FilterBank, ScaledFilters
from v1circuits.geometry.separable import Separable
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

#: Each computes a projection without its source's rates, or declines.
FUSIONS = (product_step, overlap_step, matching_step, tabulated_step)


def tuned_step(circuit: Circuit, projection: Projection, record: tuple[str, ...]) -> Step | None:
    """None leaves the projection to its geometry's own array operation."""
    source, geometry = projection.source, projection.geometry
    if source not in record:
        for fuse in FUSIONS:
            if step := fuse(circuit, projection):
                return step
    if isinstance(geometry, FilterBank | ScaledFilters):
        return filter_step(source, geometry)
    if isinstance(geometry, Separable):
        return pooling_step(source, geometry, projection.reduction == "max")
    return None
