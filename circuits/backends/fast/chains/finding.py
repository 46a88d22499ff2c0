"""Finds the way to write a wide population as many copies of a term of few rates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from v1circuits.backends.fast.compiler.terms import Term, Terms
from v1circuits.backends.fast.compiler.tracing import Leaf, Opaque, Tracer, is_pointwise
from v1circuits.backends.fast.graph import Graph
from v1circuits.geometry import Operation
from v1circuits.spec.parts import Projection

_LEAST_COPIES = 3
#: A term that takes fewer instructions is quicker than a look-up.
_TABLED_COST = 16


class Chain(NamedTuple):
    """A population whose `channels` lie on (row, copy). A row's copies read the same cells.

    Attributes
    ----------
    plain : Term
        Its rate, from the `leaves`.
    shared : list of Term
        The largest parts of that which vary, but are the same in every copy.
    term : Term
        Its rate again, but cheaper, and with each of those as a leaf, numbered after the others.
    core : Term
        That again, or else its factor that differs by copy, where the other is one of `shared`.
    populations : tuple of str
        Those whose formulas are in it.
    """

    channels: np.ndarray
    leaves: list[Leaf]
    plain: Term
    shared: list[Term]
    term: Term
    core: Term
    populations: tuple[str, ...]

    @property
    def tabled(self) -> bool:
        """Whether each copy of the core is a fixed function of one rate, and a costly one."""
        inputs = [p for p in self.core.parts() if not p.varies or p.function == "cell"]
        return sum(p.function != "constant" for p in inputs) == 1 and self.costly

    @property
    def costly(self) -> bool:
        return self.core.cost() > _TABLED_COST

    @property
    def cells(self) -> list[Term]:
        """The term's leaves that vary, with the core's first."""
        parts = dict.fromkeys(self.core.parts() + self.term.parts())
        return [part for part in parts if part.function == "cell"]


def find_chain(
    graph: Graph,
    projection: Projection,
    operations: Sequence[Operation],
    channels: int,
    seen: dict[str, Projection],
) -> Chain | None:
    """For what some pointwise operations give of a projection's source."""
    circuit, given = graph.program.circuit, graph.program.given

    def constant(name: str) -> bool:
        """What no stimulus reaches is followed to its end, and so becomes a constant."""
        return not any(source in given for source in circuit.upstream([name]))

    def pointwise(name: str) -> bool:
        operations = [o for p in circuit.afferents(name) for o in graph.operations(p)]
        return all(map(is_pointwise, operations))

    def trace(own: np.ndarray, opens: Callable[[str], bool], factored: bool = False) -> Chain:
        terms = Terms(finite=True)
        tracer = Tracer(graph, terms, opens, seen)
        plain = tracer.through(projection, operations, own)
        if not plain.varies or not tracer.populations:
            raise Opaque
        core, factor = _factors(terms, plain) if factored else (plain, terms.constant(1))
        shared = _shared(core)
        # Where there would be several, one rate that they all come from may allow a table.
        if len(shared) > 1 and sum(part.function == "cell" for part in core.parts()) == 1:
            shared = []
        first = len(tracer.leaves)
        leaves = {part: terms.leaf("cell", first + k) for k, part in enumerate(shared)}
        term = core = terms.loosened(terms.replaced(core, leaves))
        if factor.varies:
            term = terms.call("multiply", core, terms.leaf("cell", first + len(shared)), loose=True)
            shared.append(factor)
        return Chain(own, tracer.leaves, plain, shared, term, core, tracer.populations)

    # With as many copies as can be had, whether they take turns or lie side by side
    every = np.arange(channels)
    for rows in (n for n in range(1, channels // _LEAST_COPIES + 1) if channels % n == 0):
        for own in every.reshape(-1, rows).T, every.reshape(rows, -1):
            try:
                chain = trace(own, constant)
            except Opaque:
                continue
            others = product((constant, pointwise), (False, True))
            for opens, factored in others if chain.costly and not chain.tabled else ():
                with suppress(Opaque):
                    if (other := trace(own, opens, factored)).tabled:
                        return other
            return chain
    return None


def _shared(term: Term) -> list[Term]:
    operands = [operand for part in term.parts() if part.differs for operand in part.operands]
    return list(dict.fromkeys(o for o in [*operands, term] if o.varies and not o.differs))


def _factors(terms: Terms, term: Term) -> tuple[Term, Term]:
    """A term as a product, whose second factor is the same in every copy, as a gate is."""
    if term.varies and term.differs and term.function in ("multiply", "divide"):
        a, b = term.operands
        a, b = (b, a) if term.function == "multiply" and not (a.varies and a.differs) else (a, b)
        if a.varies and a.differs and not (b.varies and b.differs):
            core, factor = _factors(terms, a)
            if b.varies:
                return core, terms.call(term.function, factor, b)
            return terms.call(term.function, core, b), factor
    return term, terms.constant(1)
