"""Turns a circuit's declarations, and a user's expectations, into claims.

Only numbers and the shapes of receptive fields are read from the wiring. What joins what, in which
role and by which formula, is not, and a population's name means nothing.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from v1circuits.analysis.verification import layers, second_order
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
STAGES = {**layers.STAGES, **second_order.STAGES}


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
        found["threshold"] = layers.guard(threshold)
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
    expect, statistics = expect or {}, statistics or {}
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
    if population.name in operands:
        raise NoOracle("it is declared a function of itself")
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

    return Claim(f"{quantity}({', '.join(operands)})", oracle)
