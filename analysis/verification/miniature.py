"""Brings a recognition network down to a size at which every synapse can be simulated."""

from __future__ import annotations

from typing import Any

import numpy as np

from v1circuits.analysis.verification.probes import photograph
from v1circuits.geometry import Prototypes, Region
from v1circuits.learning import configure, fit
from v1circuits.spec.circuit import Circuit

#: With fewer classes, the fast path would not fuse their copies as it does a real model's.
PROTOTYPES, CLASSES = 8, 3


def miniature(circuit: Circuit) -> tuple[Circuit, list[str]]:
    """The same wiring with few prototypes and classes, for small images. Notes say what changed."""
    circuit, notes = runnable(circuit)
    return sample(circuit, notes), notes


def runnable(circuit: Circuit) -> tuple[Circuit, list[str]]:
    """The whole circuit, trained if it was not, for images of any size."""
    notes = []
    if circuit.learning:
        portrait = photograph("grace_hopper")
        corners = [(60, 140), (160, 200), (20, 0), (300, 150)]
        images = [portrait[y : y + 240, x : x + 240] for y, x in corners]
        circuit = fit(configure(circuit, PROTOTYPES), images, ["face", "face", "flag", "suit"])
        notes.append(
            f"it had not been trained, so it learned from {len(images)} parts of a photograph"
        )
    if any(i.size for i in circuit.inputs):
        circuit = circuit.replace(inputs=[i.replace(size=None) for i in circuit.inputs])
    return circuit, notes


def sample(circuit: Circuit, notes: list[str]) -> Circuit:
    """Of a trained HMAX, the classes with extreme numbers, and some of their prototypes."""
    stored = [p for p in circuit.projections if type(p.geometry) in (Prototypes, Region)]
    if [type(p.geometry) for p in stored] != [Prototypes, Region]:
        return circuit
    s2, c2 = (p.target for p in stored)
    if stored[1].source != s2 or circuit.outputs != (c2,):
        return circuit
    prototypes: Any = stored[0].geometry
    region: Any = stored[1].geometry
    count = len(prototypes.sizes)
    if count <= 2 * PROTOTYPES and len(circuit.classes) <= CLASSES + 1:
        return circuit
    # Extreme numbers are where the backends are likeliest to differ.
    widths = [v for v in circuit.population(s2).parameters.values() if np.shape(v) == (count,)]
    narrowest = int(np.abs(widths).min(axis=0).argmin()) if widths else 0
    scales = [v for p in circuit.populations for v in p.parameters.values() if np.ndim(v) == 2]
    extremes = (
        [np.hstack(scales).min(axis=1).argmin(), np.hstack(scales).max(axis=1).argmax()]
        if scales
        else []
    )
    ranked = dict.fromkeys([prototypes.groups[narrowest], *extremes, *prototypes.groups])
    groups = np.sort(list(ranked)[:CLASSES])
    members = np.flatnonzero(np.isin(prototypes.groups, groups))
    kept = members[np.linspace(0, len(members) - 1, PROTOTYPES).astype(int)]
    kept[np.abs(kept - narrowest).argmin()] = narrowest
    kept = np.unique(kept)
    prototypes = prototypes.take(kept)
    smaller = {
        s2: prototypes.replace(groups=np.searchsorted(groups, prototypes.groups)),
        c2: region.take(kept),
    }

    def part(population: str, value: Any) -> Any:
        if np.ndim(value) == 2:
            return value[groups]
        return value[kept] if population in smaller and np.shape(value) == (count,) else value

    classes = [circuit.classes[group] for group in groups] if circuit.classes else []
    of_classes = f", from {len(classes)} of its {len(circuit.classes)} classes" * bool(classes)
    notes.append(f"Brian2 and mutants get {len(kept)} of its {count:,} prototypes{of_classes}")
    return circuit.replace(
        populations=[
            p.replace(parameters={k: part(p.name, v) for k, v in p.parameters.items()})
            for p in circuit.populations
        ],
        projections=[
            p.replace(geometry=smaller[p.target]) if p in stored else p for p in circuit.projections
        ],
        classes=classes,
    )
