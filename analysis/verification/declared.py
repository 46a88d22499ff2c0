"""Turns a circuit's declarations, and a user's expectations, into claims.

Only numbers and the shapes of receptive fields are read from the wiring. What joins what, in which
role and by which formula, is not, and a population's name means nothing.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from v1circuits.analysis.verification import classics, cortex, itti, layers, second_order
from v1circuits.analysis.verification.claims import (
    QUANTITIES,
    Assumptions,
    Claim,
    Evidence,
    NoOracle,
    claim,
    pooling_of,
    require_known,
)
from v1circuits.analysis.verification.layers import Cells
from v1circuits.errors import WiringError, unknown
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Population

#: What a population can be declared to compute of other populations, beside `QUANTITIES`.
STAGES = {**layers.STAGES, **second_order.STAGES, **itti.STAGES, **cortex.STAGES, **classics.STAGES}


def _operands(circuit: Circuit, population: Population) -> list[str]:
    """The present names of the populations that its declaration speaks of."""
    assert population.computes is not None
    names = []
    for known in population.computes.of:
        found = [p.name for p in circuit.populations if p.computes and p.computes.known_as == known]
        if known in found or (not found and known in circuit.names):
            found = [known]
        if len(found) != 1:
            raise NoOracle(f"it is declared a function of {known!r}, which is not in the circuit")
        names += found
    return names or [circuit.inputs[0].name] * (population.computes.quantity in QUANTITIES)


def _table1(circuit: Circuit) -> dict[str, dict[str, Population]]:
    """For each source of filter responses, the populations of Table 1 by their quantities."""
    cells: dict[str, dict[str, Population]] = {}
    for population in circuit.populations:
        if population.computes and population.computes.quantity in QUANTITIES:
            try:
                source = _operands(circuit, population)[0]
            except NoOracle:
                continue
            cells.setdefault(source, {}).setdefault(population.computes.quantity, population)
    return cells


def read_assumptions(circuit: Circuit, source: str | None = None, **stated: Any) -> Assumptions:
    """The statistics that the cells declared on a source imply, but for those that are stated."""
    table1 = _table1(circuit)
    if source is None:
        source = "filter" if "filter" in circuit.names else next(iter(table1), circuit.names[0])
    circuit.check_names([source], "source")
    cells = table1.get(source, {})
    # One declaration's statistics serve the others, where the cells' own numbers say nothing.
    found: dict[str, Any] = {}
    for population in reversed(cells.values()):
        found.update(population.computes.parameters if population.computes else {})
    Assumptions.check(found)

    def parameters(*quantities: str) -> Mapping[str, Any]:
        return next((cells[q].parameters for q in quantities if q in cells), {})

    if isinstance(beta := parameters("on", "off").get("beta"), float) and beta > 0:
        found["beta"] = beta
    if (threshold := parameters("on", "off").get("threshold")) is not None:
        found["threshold"] = max(layers.guard(threshold), found.get("threshold", 0))
    if (log_odds := parameters("posterior").get("log_odds")) is not None:
        found["prior"] = float(expit(np.mean(log_odds)))
    for side in ("target", "null", ""):
        pool, name = f"{side}_pool".lstrip("_"), f"alpha_{side}".rstrip("_")
        if (rate := parameters(pool).get("a")) is not None:
            found[name] = np.abs(rate) ** (1 / found.get("beta", 0.5))
        elif pool in cells and (projection := pooling_of(circuit, cells[pool].name)):
            found[name] = projection.geometry
            found |= {k: v for k, v in parameters(pool).items() if k in ("eta", "nu")}
    return Assumptions(**{**found, **stated, "source": source})


def read_claims(
    circuit: Circuit,
    expect: Mapping[str, Any] | None = None,
    statistics: Mapping[str, Any] | None = None,
) -> tuple[dict[str, Claim], dict[str, str]]:
    """The claim of each population that has an oracle, and for each other the reason why not."""
    claims, lacking = _read(circuit, expect or {}, statistics or {})
    # A population with no oracle is taken as it runs, so it rests on whatever drives it.
    rests_on = {name: [p.source for p in circuit.afferents(name)] for name in lacking}
    rests_on |= {name: list(own.reads) for name, own in claims.items()}
    for name in _circular(rests_on):
        if name in claims:
            others = [other for other in claims.pop(name).reads if other != name]
            through = f", by way of {', '.join(others)}" * bool(others)
            advice = ": give another source or --source" * (name in (expect or {}))
            lacking[name] = f"it is held to a function of itself{through}, not of the input{advice}"
    for name in filter(claims.__contains__, circuit.upstream(circuit.names)):
        declaration = circuit.population(name).computes
        quantity = declaration.quantity if declaration else None
        pools_tuned = any(claims[p].tuned for p in claims[name].reads if p in claims)
        if quantity == "rbf" or (quantity in ("max", "pooled") and pools_tuned):
            claims[name] = claims[name]._replace(tuned=True)
    return claims, {name: lacking[name] for name in circuit.names if name in lacking}


def _circular(rests_on: Mapping[str, list[str]]) -> list[str]:
    """Those that rest on themselves, directly or through others."""
    index = {name: k for k, name in enumerate(rests_on)}
    graph = np.zeros((len(index), len(index)), bool)
    for name, others in rests_on.items():
        graph[index[name], [index[other] for other in others if other in index]] = True
    _, circles = connected_components(graph, connection="strong")
    sizes = np.bincount(circles)
    return [name for name, k in index.items() if graph[k, k] or sizes[circles[k]] > 1]


def refuse_unused(
    circuit: Circuit, expect: Mapping[str, Any], statistics: Mapping[str, Any]
) -> None:
    """A statistic that no oracle uses would seem to have been checked."""
    claims, lacking = _read(circuit, expect, statistics)
    used = {name for own in claims.values() for name in own.uses}
    if any(quantity is not None for quantity in expect.values()):
        used.add("source")
    if unused := [name for name in statistics if name not in used]:
        message = f"no oracle of {circuit.name!r} uses {', '.join(unused)}"
        message += f". Its oracles use {', '.join(sorted(used)) or 'no statistics'}"
        if lacking:
            name, reason = next(iter(lacking.items()))
            message += f", and {name!r} has none ({reason})"
        raise WiringError(message)


def _read(
    circuit: Circuit, expect: Mapping[str, Any], statistics: Mapping[str, Any]
) -> tuple[dict[str, Claim], dict[str, str]]:
    for name in expect:
        circuit.population(name)
    claims, lacking = {}, {}
    for population in circuit.populations:
        name = population.name
        try:
            if name not in expect:
                claims[name] = _declared(circuit, population, statistics)
            elif expect[name] is None:
                raise NoOracle("its claim was lifted")
            else:
                assumed = read_assumptions(circuit, **statistics)
                claims[name] = claim(circuit, name, expect[name], assumed)
        except NoOracle as reason:
            lacking[name] = str(reason)
    return claims, lacking


def _declared(circuit: Circuit, population: Population, statistics: Mapping[str, Any]) -> Claim:
    if (declaration := population.computes) is None:
        raise NoOracle("no quantity is declared: use declare, expect or --expect")
    quantity, parameters = declaration.quantity, declaration.parameters
    if quantity not in (*QUANTITIES, *STAGES):
        raise NoOracle(unknown("quantity", quantity, (*QUANTITIES, *STAGES)))
    for projection in circuit.projections:
        if projection.target == population.name:
            require_known(projection.geometry)
    operands = _operands(circuit, population)
    source = next(iter(operands), None)
    if quantity in QUANTITIES:
        if len(operands) > 1:
            raise NoOracle(f"{quantity!r} is a function of one population")
        Assumptions.check(parameters)
        assumed = read_assumptions(circuit, **{**parameters, **statistics, "source": source})
        try:
            return claim(circuit, population.name, quantity, assumed)
        except WiringError as error:
            raise NoOracle(str(error)) from None

    stage = STAGES[quantity]
    try:
        inspect.signature(stage).bind(None, *operands, **parameters)
    except TypeError as error:
        raise NoOracle(f"the declaration of {quantity!r} does not fit: {error}") from None
    assumed = read_assumptions(circuit, **{**statistics, "source": source})

    def oracle(evidence: Evidence) -> np.ndarray:
        return stage(Cells(circuit, population.name, assumed, evidence), *operands, **parameters)

    uses = frozenset(layers.USES.get(quantity, ()))
    return Claim(f"{quantity}({', '.join(operands)})", oracle, reads=tuple(operands), uses=uses)
