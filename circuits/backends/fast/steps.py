"""Plain evaluation of one projection and of one population, which tuned steps must equal."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from v1circuits.core.formula import count_of
from v1circuits.core.layout import Layout
from v1circuits.spec.parts import Population, Projection

Rates = Mapping[str, np.ndarray]
Layouts = Mapping[str, Layout]


class Step(NamedTuple):
    """A way to compute a projection's "sum" or "max", before its weight and role are applied.

    Attributes
    ----------
    reads : the populations whose rates it needs.
    prepare : does what depends on the layouts alone, once for each size of stimulus, and returns
        the function of the rates. That gives (channel, position), or (run, channel, position) with
        any strides, where the channels come in runs.
    averages : whether it has already divided a "mean" by the number of synapses.
    """

    reads: tuple[str, ...]
    prepare: Callable[[Layouts], Callable[[Rates], np.ndarray]]
    averages: bool = False


def rows(rates: np.ndarray) -> np.ndarray:
    """A step's result as (channel, position)."""
    return rates.reshape(-1, rates.shape[-1])


def is_product(population: Population, afferents: Sequence[Projection]) -> bool:
    """Whether its rate is just the product of what its two afferents deliver."""
    tree, (first, second) = population.drive.tree, afferents
    return (
        tree.value is ast.Mult
        and {(n.kind, n.value) for n in tree.operands} == {("name", p.input) for p in afferents}
        and first.input != second.input
        and all(p.role == "excitatory" and p.weight == 1 for p in afferents)
    )


def plain_step(projection: Projection) -> Step:
    source, geometry = projection.source, projection.geometry
    reduction = "max" if projection.reduction == "max" else "sum"

    def prepare(layouts: Layouts) -> Callable[[Rates], np.ndarray]:
        layout = layouts[source]
        return lambda rates: geometry.apply(rows(rates[source]), layout, reduction)

    return Step((source,), prepare)


def respond(
    population: Population,
    afferents: Sequence[Projection],
    arriving: Sequence[np.ndarray],
    constants: Mapping[str, Any],
    dtype: Any,
) -> np.ndarray:
    """A population's steady rates, from arrays that broadcast together.

    `arriving` holds what each afferent delivers, and `constants` the parameters and counts.
    """
    zero = np.dtype(dtype).type(0)
    if population.clamp is not None:
        return np.full((1, 1), population.clamp, dtype)
    sums: dict[tuple[str, bool], Any] = {}
    for projection, value in zip(afferents, arriving, strict=True):
        value = value if projection.weight == 1 else value * projection.weight
        key = projection.input, projection.role == "divisive"
        if projection.role == "inhibitory":
            sums[key] = sums[key] - value if key in sums else -value
        else:
            sums[key] = sums[key] + value if key in sums else value
    values = dict(constants)
    for name in population.inputs:
        values[name] = sums.get((name, False), zero)
        values.setdefault(count_of(name), zero)
        if (name, True) in sums:
            divisor = sums[name, True]
            values[name] = values[name] / (divisor if divisor.all() else divisor + (divisor == 0))
    return population.drive.evaluate(values, dtype)


def parameters_of(population: Population, channels: int, dtype: Any) -> dict[str, Any]:
    """Its parameters as scalars or (channel, 1) columns."""
    with np.errstate(over="ignore"):
        return {
            name: np.resize(value, (channels, 1)).astype(dtype)
            if np.ndim(value)
            else np.dtype(dtype).type(value)
            for name, value in population.parameters.items()
        }
