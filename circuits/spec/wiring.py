"""A short way to declare a circuit, one population at a time."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from v1circuits.geometry import Geometry, OneToOne
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input, Population, Projection


class Afferent(NamedTuple):
    """A projection that has no target yet."""

    role: str
    source: str
    geometry: Geometry | None
    reduction: str
    weight: float


def excite(
    source: str, geometry: Geometry | None = None, reduction: str = "sum", weight: float = 1.0
) -> Afferent:
    """Add `source` to an input. The geometry is one-to-one by default."""
    return Afferent("excitatory", source, geometry, reduction, weight)


def inhibit(
    source: str, geometry: Geometry | None = None, reduction: str = "sum", weight: float = 1.0
) -> Afferent:
    """Subtract `source` from an input."""
    return Afferent("inhibitory", source, geometry, reduction, weight)


def divide(
    source: str, geometry: Geometry | None = None, reduction: str = "sum", weight: float = 1.0
) -> Afferent:
    """Add `source` to an input's divisor."""
    return Afferent("divisive", source, geometry, reduction, weight)


class Wiring:
    """Collects populations and projections, after some inputs or an existing circuit.

    Examples
    --------
    >>> wiring = Wiring("on-cell", Input("x", "signal"))
    >>> wiring.add("on", "rectify(x) ** beta", x=excite("x"), beta=0.5)
    'on'
    >>> wiring.circuit()
    <Circuit 'on-cell': x, on>
    """

    def __init__(self, name: str, *start: Input | Circuit) -> None:
        self.fields: dict[str, Any] = {"inputs": (), "populations": (), "projections": ()}
        for part in start:
            if isinstance(part, Circuit):
                self.fields.update(part.fields(), outputs=())
            else:
                self.fields["inputs"] += (part,)
        self.fields["name"] = name

    def add(self, name: str, formula: str, /, **terms: Any) -> str:
        """Add a population, and return its name.

        Each name in the formula is given as a keyword: an input as one or a list of `excite`,
        `inhibit` and `divide`, and a parameter as a number or an array. The keyword ``tau`` is
        the time constant.
        """
        tau = terms.pop("tau", Population.tau)
        parameters, projections = {}, []
        for term, value in terms.items():
            afferents = [value] if isinstance(value, Afferent) else value
            if not isinstance(afferents, list | tuple) or set(map(type, afferents)) != {Afferent}:
                parameters[term] = value
            else:
                seen: Counter[str] = Counter()
                for role, source, geometry, reduction, weight in afferents:
                    seen[source] += 1
                    label = f"{source}->{name}.{term}#{seen[source]}" if seen[source] > 1 else ""
                    geometry = OneToOne() if geometry is None else geometry
                    projections.append(
                        Projection(source, name, term, role, geometry, reduction, weight, label)
                    )
        self.fields["populations"] += (Population(name, formula, parameters, tau),)
        self.fields["projections"] += tuple(projections)
        return name

    def circuit(self, **fields: Any) -> Circuit:
        """The checked circuit. `fields` are those of `Circuit`, such as ``outputs``."""
        return Circuit(**{**self.fields, **fields})
