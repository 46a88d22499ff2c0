"""Declarations for circuits of format version 1, whose populations were known by their names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from v1circuits.models.cells import RISKS, SIMPLE
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.wiring import Wiring

#: A population, its quantity, and the populations that it is a function of.
Row = tuple[str, ...]

_POOLS = [side + part for side in ("", "target_", "null_") for part in ("pool", "constant")]
_RESEMBLANCE: list[Row] = [
    ("centre", "linear", "kernels"),
    ("surround", "linear", "centre"),
    ("match", "neighbour-products", "centre", "surround"),
    ("overlap", "linear", "match"),
    ("square", "square", "surround"),
    ("energy", "linear", "square"),
    ("norm", "root", "energy"),
    ("norms", "norm-products", "norm"),
    ("density", "cosine-kernel", "kernels", "match"),
    ("likeness", "channel-sum", "density"),
    ("tonic", "one"),
    ("saliency", "ratio", "tonic", "likeness"),
]
_V1: list[Row] = [
    ("energy", "band-energy", "magnitude", "flanks"),
    ("surround", "linear", "energy"),
    ("pool", "surround-pool", "energy", "surround"),
    ("simple", "ratio", "on", "pool"),
    ("simple_off", "ratio", "off", "pool"),
    ("complex", "quadrature-energy", "magnitude", "pool"),
]
_MULTIPATH: list[Row] = [
    ("opponent", "linear", "image"),
    ("contour_pyramid", "linear", "opponent"),
    ("contour_drive", "contour-energy", "contour_pyramid"),
    ("contour_s1", "cross-orientation", "contour_drive"),
    ("texture_c1", "root", "contour_s1"),
    ("shape_c1", "root", "contour_s1"),
    ("luminance", "linear", "image"),
    ("shading_pyramid", "linear", "luminance"),
    ("shading_drive", "half-wave", "shading_pyramid"),
    ("shading_s1", "cross-orientation", "shading_drive"),
    ("shading_c1", "root", "shading_s1"),
    ("surface_c1", "centred", "opponent"),
]
_PATHWAY: list[Row] = [
    ("bordered", "linear", "c1"),
    ("square", "square", "bordered"),
    ("contrast", "patch-norm", "square"),
    ("components", "components", "bordered", "contrast"),
    ("energy", "square", "components"),
    ("pool", "squared-length", "components"),
    ("match", "linear", "components"),
    ("gate", "competition", "match", "pool"),
    ("s2", "products", "gate", "components"),
    ("pooled", "signed-root", "s2"),
    ("power", "square", "pooled"),
    ("norm", "root", "power"),
    ("level", "channel-mean", "norm"),
    ("normalized", "run-normalized", "pooled", "norm", "level"),
    ("c2", "mirror-pooled", "normalized"),
]
#: The quantities that state a weight, and its name. It is that of their second projection.
_WEIGHED = {"competition": "inhibition", "mirror-pooled": "mirroring"}


def declare_by_name(circuit: Circuit) -> Circuit:
    """Declare what version 0.1.0 took a circuit's populations to compute.

    Loading a file of version 1 does this. A population that is not recognised stays undeclared.

    Parameters
    ----------
    circuit : Circuit
        One that version 0.1.0 made, such as from a pickle.

    Returns
    -------
    Circuit
        With the same fingerprint. The declarations that it had are kept.
    """
    wiring = Wiring(circuit.name, circuit)
    undeclared = {p.name for p in circuit.populations if p.computes is None}
    for name, quantity, *of in _rows(circuit):
        if name not in undeclared or not set(of) <= set(circuit.names):
            continue
        stated: dict[str, Any] = {"inhibition": 0.8} if quantity == "cross-orientation" else {}
        if quantity in _WEIGHED:
            weights = [p.weight for p in circuit.projections if p.target == name]
            if len(weights) < 2 or not weights[1]:  # It may have been cut, or meant to be 0.
                continue
            stated = {_WEIGHED[quantity]: weights[1]}
        wiring.declare(name, quantity, *of, **stated)
    return wiring.circuit(outputs=circuit.outputs)


def _rows(circuit: Circuit) -> Iterator[Row]:
    wired = {population.name for population in circuit.populations}

    def has(*names: str) -> bool:
        return wired.issuperset(names)

    first = circuit.inputs[0].name
    pixels, source = "pyramid" if has("pyramid") else first, "filter" if has("filter") else first
    family: list[Row] = []
    if has("magnitude") and (has("nll", "pool") or has("llr", "target_pool", "null_pool")):
        simple = [name for name in circuit.names if name in SIMPLE]
        intended = RISKS.get(circuit.name, circuit.name)
        last = intended if intended in simple else simple[-1]
        family += [(name, name, source) for name in (*_POOLS, *SIMPLE, *RISKS)]
        family += [("complex", "pooled", last), ("c1", "pooled", last)]
        family += [("combined", "channel-sum", "complex" if has("complex") else last)]
    if has("s1", "square", "pool", "filter", "magnitude"):
        family += [("square", "square", pixels), ("pool", "root", "square")]
        family += [("s1", "normalized-dot-product", "filter", "pool")]
        family += [("saturated", "sigmoid", "s1")]
        s1 = "saturated" if has("saturated") else "s1"
        if has("s1_inhibited", "c1_pooled"):
            family += [*_inhibition("s1_inhibited", s1), *_inhibition("c1", "c1_pooled")]
            family += [("c1_pooled", "pooled", "s1_inhibited")]
        else:
            family += [("c1", "pooled", s1)]
    if has("simple", "simple_off", "flanks", "energy", "surround", "pool", "magnitude"):
        family += [("flanks", "energy", pixels), *_V1]
    if has("gate", "s1", "filter", "magnitude") and "saliency" in circuit.names:
        family += [("gate", "compressed", "saliency"), ("s1", "gated", "magnitude", "gate")]
        family += [("c1", "pooled", "s1")]
    if has("simple", "magnitude", "pool") and "feedback" in circuit.population("pool").inputs:
        family += [("pool", "heeger-pool", "magnitude"), ("simple", "ratio", "magnitude", "pool")]

    if has("centre", "surround", "match", "overlap", "square", "energy", "norm", "likeness"):
        yield from _RESEMBLANCE
    if family:
        yield from [("pyramid", "linear", first), ("filter", "linear", pixels)]
        yield from ((name, name, source) for name in ("on", "off", "magnitude"))
        yield from family
    if has("c1", "s2", "c2") and "sigma" in circuit.population("s2").parameters:
        yield from [("s2", "rbf", "c1"), ("c2", "max", "s2")]
    if has("opponent", "contour_drive", "contour_s1"):
        yield from _MULTIPATH
    for prefix in (name.removesuffix("bordered") for name in wired if name.endswith("_bordered")):
        if has(*(prefix + row[0] for row in _PATHWAY)):
            for name, quantity, *of in _PATHWAY:
                yield prefix + name, quantity, *(prefix + operand for operand in of)


def _inhibition(name: str, source: str) -> list[Row]:
    return [
        (f"{name}_negated", "negative", source),
        (f"{name}_level", "midrange", source),
        (name, "lateral-inhibition", source),
    ]
