"""Finds the populations whose round-off a circuit would take for signal.

A sum that cancels, as a filter does on a uniform field, leaves round-off. Most circuits never show
it. But a pool with no constant, a root, a logarithm or a step at 0 raises it to the size of a
response. Such a sum's population is guarded: every backend computes it in float64, with all that
it reads, and passes its sums through `core.rounding.flush`.

They are found in a `Sketch` of the circuit that has one cell for each population. Each sum in turn
is set to 0 and then to round-off, and what that moves is compared with what contrast moves. The
sketch decides only where care is taken. No rate comes from it.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from v1circuits.backends.sketch import MORE, Shaken, Site, Sketch, by_trial, filters_in
from v1circuits.core.formula import Formula, Node, summands
from v1circuits.core.rounding import FINE
from v1circuits.geometry import OneToOne
from v1circuits.runtime.installation import is_shipped
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

#: The share of a rate's range that round-off may move it by, as it does 1e-6 with no amplifier.
#: It may be the second where it acts in proportion, as through a steep but smooth gain.
_HARMLESS, _HARMLESS_GAIN = 1e-4, 5e-3
#: A divisor that it moves by this share has next to nothing else in it.
_HOLLOW = 0.1


def guards_of(circuit: Circuit) -> Mapping[str, Formula]:
    """The guarded populations, each with its formula as backends are to compute it."""
    if "_guards" not in vars(circuit):
        with np.errstate(all="ignore"):
            sites = _amplified(circuit)
            squares = Shaken(circuit).squares if sites else set()
        guards = {}
        for name in dict.fromkeys(name for name, _ in sites):
            usual = _fineness(circuit, name)
            sums = {k: FINE if (n, k) in squares else usual for n, k in sites if n == name}
            guards[name] = circuit.population(name).drive.flushing(sums, max(sums.values()))
        vars(circuit)["_guards"] = guards
    return vars(circuit)["_guards"]


def precise(circuit: Circuit) -> list[str]:
    """The guarded populations and all that they read, which float32 would not do for."""
    return circuit.upstream(guards_of(circuit))


def _fineness(circuit: Circuit, name: str) -> float:
    """Pictures are held in float32, and a filter's weights may have been."""
    sources = circuit.upstream([name])
    if any(i.name in sources and i.encoding != "signal" for i in circuit.inputs):
        return 1.0
    geometries = [p.geometry for source in sources for p in circuit.afferents(source)]
    return FINE if all(is_shipped(type(g)) and not [*filters_in(g)] for g in geometries) else 1.0


def _amplified(circuit: Circuit) -> list[Site]:
    sites = Sketch(circuit, ()).sites
    if not sites:
        return []
    sketch = Sketch(circuit, list(sites))
    # Any other sum that cancels only for some patterns may lie on either side of a step.
    uniform, tied = np.array([(sites[site], _ties(circuit, site)) for site in sites]).T
    shown = np.zeros(len(sites), bool)
    for name, rates in sketch.rates.items():
        if rates.shape[-1] == 1:
            continue
        moves, extent = _moves(rates), _range(rates)
        slight, more = moves[..., 1:3], moves[..., 3:5]
        limit = np.where(MORE * slight > 2 * more, _HARMLESS, _HARMLESS_GAIN) * extent
        moved = (slight > limit).any(axis=-1)
        shown |= moved[:, :, 0].any(axis=(0, 1)) & uniform
        shown |= moved.any(axis=(0, 1, 2)) & tied
        for divisor in sketch.divisors.get(name, ()):
            hollow = _moves(divisor)[..., 1:3] > _HOLLOW * np.abs(by_trial(divisor)[..., :1])
            shown |= (moved & hollow.any(axis=-1)).any(axis=(0, 1, 2))
    return [site for k, site in enumerate(sites) if shown[k]]


def _ties(circuit: Circuit, site: Site) -> bool:
    """Whether it sets a rate against the greatest of its kind. Mirror images tie for that."""
    name, key = site
    inputs = {part.value for _, part in summands(key)} if isinstance(key, Node) else {key}
    terms = [p for p in circuit.afferents(name) if p.input in inputs and p.role != "divisive"]
    if len(terms) != 2 or terms[0].weight != terms[1].weight:
        return False
    first, second = (_relays(circuit, p) for p in terms)
    return first[-1].source == second[-1].source and any(
        p.reduction == "max" for p in first + second
    )


def _relays(circuit: Circuit, last: Projection) -> list[Projection]:
    """It, and those before it through populations that only copy a rate or take a max."""
    chain = [last]
    while len(before := circuit.afferents(chain[-1].source)) == 1 and before[0] not in chain:
        (p,) = before
        copies = circuit.population(p.target).drive.tree.kind == "name" and p.weight == 1
        picks = p.reduction == "max" or isinstance(p.geometry, OneToOne)
        if not (copies and picks and p.role == "excitatory"):
            break
        chain.append(p)
    return chain


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)


def _range(values: np.ndarray) -> np.ndarray:
    """How far each site's trials and the contrasts move them, on (site, 1)."""
    own = by_trial(values)
    moves = _finite(np.abs(own - own[:, :, :1, :, :1])) + 1e-9 * _finite(np.abs(own))
    return moves.max(axis=(0, 1, 2, 4))[:, None]


def _moves(values: np.ndarray) -> np.ndarray:
    """How far each trial takes them from where an exact 0 leaves them."""
    own = by_trial(values)
    return np.where(np.isnan(own) != np.isnan(own[..., :1]), np.inf, np.abs(own - own[..., :1]))
