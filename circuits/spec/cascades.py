"""Wires a temporal kernel from ordinary populations, so that every backend and format has it.

A population multiplies its drive's spectrum by 1 / (1 + s tau). The kernel's last stage, and a
population's first, are such factors, and the stages between them make up the rest.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from v1circuits.errors import WiringError, unknown
from v1circuits.spec.declarations import Declaration
from v1circuits.spec.kernels import TemporalKernel, check_kernel
from v1circuits.spec.parts import Input, Population, Projection

#: A circuit's new populations and projections, by the names of those fields
Parts = dict[str, Any]
#: Marks the name of each projection that weighs a stage, and comes before its delay.
_TAP = " kernel@"


def has_kernel(projections: Sequence[Projection]) -> bool:
    """Whether any is part of a kernel, whose effect a steady state would not show."""
    return any(_TAP in projection.name for projection in projections)


def stages(projections: Sequence[Projection], name: str) -> list[str]:
    """What a kernel reads, and then its stages before this population: or [] if it ends none."""
    sources = {p.source for p in projections if p.target == name and _TAP in p.name}
    between = re.compile(rf"{name}_stage\d+(_\d+)?")
    found = {p.target: p.source for p in projections if sources and between.fullmatch(p.target)}
    first = sources.union(found.values()).difference(found)
    return [*first, *found] if len(first) == 1 else []


def drive_of(projections: Sequence[Projection], name: str) -> str:
    """The population that has this one's formula, which is another if it has a kernel."""
    first = next(iter(stages(projections, name)), name)
    return first if re.fullmatch(rf"{name}_drive(_\d+)?", first) else name


def refuse_time_course(name: str) -> NoReturn:
    raise WiringError(
        f"Population {name!r} is only the last stage of a temporal kernel, which sets its time "
        "course: give another kernel to the part that has it, by with_kernel"
    )


def with_kernel(fields: Mapping[str, Any], name: str, kernel: TemporalKernel) -> Parts:
    """Give a kernel to the input, population or projection among a circuit's fields."""
    inputs, populations, projections = (fields[k] for k in ("inputs", "populations", "projections"))
    if any(p.name == name for p in populations) and stages(projections, name):
        populations, projections = _without_kernel(name, populations, projections)
    cascade = _Cascade(check_kernel(kernel), [*inputs, *populations])
    own = next((p for p in populations if p.name == name), None)
    if own is not None:
        return _of_population(cascade, own, populations, projections)
    filtered = [p for p in projections if name in (p.name, p.source)]
    if not filtered:
        known = {p.source for p in projections} | {p.name for p in (*populations, *projections)}
        raise WiringError(unknown("input, population or projection", name, known))
    source = filtered[0].source
    copy = cascade.fresh(f"{source}_filtered")
    cascade.wire(source, Population(copy, "x"), after_first=False)
    rewired = [p.replace(source=copy) if p in filtered else p for p in projections]
    # Before their first reader, since the last population is a circuit's output by default
    readers = {p.target for p in filtered}
    at = next(k for k, p in enumerate(populations) if p.name in readers)
    added = (*populations[:at], *cascade.populations, *populations[at:])
    return {"populations": added, "projections": (*rewired, *cascade.projections)}


def _without_kernel(
    name: str, populations: Sequence[Population], projections: Sequence[Projection]
) -> tuple[list[Population], list[Projection]]:
    """Its formula moves back from the first stage, so that another kernel can take its place."""
    first, *between = stages(projections, name)
    taps = [p for p in projections if p.target == name]
    if drive_of(projections, name) == name or not all(_TAP in p.name for p in taps):
        refuse_time_course(name)
    drive, last = (next(p for p in populations if p.name == own) for own in (first, name))
    known_as = last.computes.known_as if last.computes else name
    declared = drive.computes and drive.computes.replace(known_as=known_as)
    whole = drive.replace(name=name, clamp=last.clamp, computes=declared)
    kept = [p for p in projections if p.target not in (name, *between)]
    return (
        [whole if p is last else p for p in populations if p.name not in (first, *between)],
        [p.replace(target=name) if p.target == first else p for p in kept],
    )


def _of_population(
    cascade: _Cascade,
    own: Population,
    populations: Sequence[Population],
    projections: Sequence[Projection],
) -> Parts:
    """Its formula moves to the first stage, and its name to the last."""
    terms, at = cascade.kernel.terms, list(populations).index(own)
    if [(t.order, t.weight, t.delay) for t in terms] == [(1, 1, 0)]:
        plain = own.replace(tau=terms[0].tau)
        changed = (*populations[:at], plain, *populations[at + 1 :])
        return {"populations": changed, "projections": tuple(projections)}
    if any(term.order == 1 for term in terms):
        raise WiringError(
            f"Population {own.name!r}: a kernel with a term of order 1 cannot follow a formula: "
            "give it to a projection, or start at order 2"
        )
    first = cascade.fresh(f"{own.name}_drive")
    declared = own.computes and own.computes.replace(known_as=first)
    cascade.populations.append(
        own.replace(name=first, tau=cascade.tau, clamp=None, computes=declared)
    )
    cascade.wire(first, Population(own.name, "x", clamp=own.clamp), after_first=True)
    if own.computes and (last := cascade.populations[-1]).computes:
        known = last.computes.replace(known_as=own.computes.known_as)
        cascade.populations[-1] = last.replace(computes=known)
    rewired = [p.replace(target=first) if p.target == own.name else p for p in projections]
    added = (*populations[:at], *cascade.populations, *populations[at + 1 :])
    return {"populations": added, "projections": (*rewired, *cascade.projections)}


class _Cascade:
    """Collects the parts that compute one kernel."""

    def __init__(self, kernel: TemporalKernel, parts: Sequence[Input | Population]) -> None:
        self.kernel, self.tau = kernel, min(term.tau for term in kernel.terms)
        self.taken = {part.name for part in parts}
        self.populations: list[Population] = []
        self.projections: list[Projection] = []

    def fresh(self, name: str) -> str:
        names = (f"{name}_{k}" if k > 1 else name for k in itertools.count(1))
        name = next(name for name in names if name not in self.taken)
        self.taken.add(name)
        return name

    def taps(self, factors: int) -> dict[tuple[float, int, float], float]:
        """By (tau, stage, delay), the weights of the kernel times (1 + s self.tau) ** factors."""
        weights: dict[tuple[float, int, float], float] = defaultdict(float)
        for term in self.kernel.terms:
            # 1 + s self.tau is ratio (1 + s tau) + (1 - ratio).
            ratio = self.tau / term.tau
            for k in range(factors + 1):
                stage = term.order - k
                share = math.comb(factors, k) * ratio**k * (1 - ratio) ** (factors - k)
                weights[term.tau if stage else 0, stage, term.delay] += term.weight * share
        return {key: weight for key, weight in weights.items() if weight}

    def wire(self, source: str, last: Population, after_first: bool) -> None:
        """Add the stages from `source`, which may be the first of them, up to `last`."""
        taps, stages = self.taps(1 + after_first), {(0.0, 0): source}
        for tau in sorted({tau for tau, _, _ in taps} - {0}):
            before = source
            for stage in range(1, 1 + max(n for t, n, _ in taps if t == tau)):
                name = self.fresh(f"{last.name}_stage{len(stages)}")
                self._add(Population(name, "x", tau=tau), source, settles=True)
                self.projections.append(Projection(before, name, "x"))
                before = stages[tau, stage] = name
        self._add(last.replace(tau=self.tau), source, math.isclose(self.kernel.gain, 1))
        for (tau, stage, delay), weight in taps.items():
            role, sender = "excitatory" if weight > 0 else "inhibitory", stages[tau, stage]
            label = f"{sender}->{last.name}.x{_TAP}{delay!r}"
            self.projections.append(
                Projection(
                    sender, last.name, "x", role, weight=abs(weight), name=label, delay=delay
                )
            )

    def _add(self, population: Population, source: str, settles: bool) -> None:
        """`verify` can hold one that settles on the source's rates to those."""
        declaration = Declaration("linear", (source,), known_as=population.name)
        self.populations.append(population.replace(computes=declaration if settles else None))
