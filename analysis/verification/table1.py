"""Every operation of Table 1, and the rare feature detector, under several sets of statistics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from v1circuits.analysis.verification import oracles
from v1circuits.analysis.verification.algebra import compare
from v1circuits.analysis.verification.checks import Check
from v1circuits.analysis.verification.claims import QUANTITIES, Assumptions, Claim, claim, pooled
from v1circuits.analysis.verification.probes import probes
from v1circuits.geometry import Geometry, WholeField, Window
from v1circuits.models.cells import cell
from v1circuits.spec.circuit import Circuit

CHANNELS = 3
_NEAR, _WIDE = Window(3, padding="same"), Window(7, padding="same")


def _fixed(beta: float, alpha: Any, target: Any, null: Any, prior: float = 0.5) -> dict[str, Any]:
    return dict(beta=beta, alpha=alpha, alpha_target=target, alpha_null=null, prior=prior)


#: Among the channels, the target's scale lies above the null's, below it, and very near it.
SETTINGS = {
    "beta 0.5": _fixed(0.5, [0.004, 0.02, 0.3], [0.04, 0.003, 0.0101], [0.01, 0.02, 0.01]),
    "beta 0.3, prior 0.9": _fixed(0.3, [2e-5, 1e-4, 3e-3], [1e-3, 1e-5, 2e-4], 1.9e-4, 0.9),
    "beta 1, prior 0.05": _fixed(1.0, [3, 40, 255], [200, 2, 21], [10, 50, 20], 0.05),
    "beta 2": _fixed(2.0, [0.5, 1.5, 4], [3, 0.5, 1.21], [0.7, 2, 1.2]),
    "beta 0.5, whole-field pools": _fixed(0.5, WholeField(), _NEAR, WholeField()),
    "beta 0.8, local pools, prior 0.3": _fixed(0.8, _WIDE, _NEAR, _WIDE, 0.3),
}
#: What complex cells pool. The settings take these in turn.
REGIONS = (WholeField(), Window(4, 2))
#: How long Brian2 is given to settle from rest, in time constants.
TAUS = 50


def _cells(
    settings: dict[str, Any], region: Geometry
) -> Iterator[tuple[str, Circuit, Claim | None]]:
    """Each shipped cell, a name for its output, and its claim if it is a complex cell."""
    assumed = Assumptions("x", **settings)
    options = {"filters": None, "channels": CHANNELS, **settings}
    for operation in oracles.SIMPLE:
        yield operation, cell(operation, **options), None
    for risk, simple in oracles.RISKS.items():
        for pooling in ("sum", "max"):
            circuit = cell(risk, pooling=pooling, region=region, **options)
            name = f"{risk.replace('-', '_')}_{pooling}"
            yield name, circuit, pooled(simple, assumed, region, pooling)


def all_cells(settings: dict[str, Any], region: Geometry) -> tuple[Circuit, dict[str, Claim]]:
    """The shipped cells as one circuit, so that Brian2 builds the parts they share only once."""
    parts: dict[str, tuple] = {}
    claims, outputs = {}, []
    for output, circuit, complex_claim in _cells(settings, region):
        for population in circuit.populations:
            name = output if population.name == "complex" else population.name
            afferents = [
                p.replace(target=name, name="") for p in circuit.afferents(population.name)
            ]
            part = population.replace(name=name), afferents
            if parts.setdefault(name, part) != part:
                raise AssertionError(f"{name!r} is wired differently in {output}")
        outputs.append(output)
        if complex_claim:
            claims[output] = complex_claim
    whole = circuit.replace(
        name="Table 1",
        populations=[population for population, _ in parts.values()],
        projections=[p for _, afferents in parts.values() for p in afferents],
        outputs=outputs,
    )
    # The claims come from the settings, and nothing is read from the circuit.
    assumed = Assumptions("x", **settings)
    return whole, claims | {n: claim(whole, n, n, assumed) for n in QUANTITIES if n in parts}


def check_settings(
    label: str, backends: Sequence[str], seed: int = 0, **timing: Any
) -> list[Check]:
    circuit, claims = all_cells(
        SETTINGS[label], REGIONS[list(SETTINGS).index(label) % len(REGIONS)]
    )
    stimuli = probes(circuit, Assumptions("x", **SETTINGS[label]), seed)
    alone = [[output] for output in circuit.outputs]
    checks = compare(circuit, claims, stimuli, backends, alone, **timing)
    return [replace(check, name=f"{check.name}, {label}") for check in checks]


def check_settling(label: str, seed: int = 0) -> list[Check]:
    """The same checks on the end of a time course, and not on a steady state found in one step."""
    duration = 10.0 * TAUS
    checks = check_settings(label, ["brian2"], seed, duration=duration, sample=duration)
    return [replace(c, name=f"{c.name}, {TAUS} tau after onset", group="settling") for c in checks]
