"""Raises the threshold of ON and OFF cells, where the training images are largely blank.

A square root is infinitely steep at 0, so the faintest noise on a blank field drives a cell almost
as an object does. Photographs have such noise everywhere, and later layers learn to allow for it.
Drawn displays have none, so they learn that a blank is silent.
"""

from __future__ import annotations

import numpy as np

from v1circuits.backends.shown import Response
from v1circuits.errors import WiringError
from v1circuits.learning.rule import Training
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Population

CELLS = ("on", "off")
#: A place is blank if no filter's response there reaches two grey levels.
BLANK = 2 / 255
#: Images are largely blank past this share of places. Caltech101 has 0.13, and drawn displays 0.7.
BLANK_SHARE = 0.25
#: The raised threshold, and the most that it may be of any image's strongest response.
FLOOR, OF_PEAK = 8 / 255, 0.1
_SAMPLE = 100


def with_noise_floor(circuit: Circuit, training: Training) -> Circuit:
    """Give the circuit with its threshold raised, or as it is if the images have no need of that.

    Nothing is drawn from the generator, so what later rules sample does not depend on this.
    """
    circuit.check_names(CELLS, "a noise floor needs ON and OFF cells")
    cells = [circuit.population(name) for name in CELLS]
    if any("threshold" not in population.parameters for population in cells):
        raise WiringError("a noise floor needs a parameter 'threshold' in 'on' and in 'off'")
    source = next(p.source for p in circuit.projections if p.target == CELLS[0])
    own = max(np.max(population.parameters["threshold"]) for population in cells)

    def measure(response: Response) -> tuple[float, float]:
        strongest = np.abs(response.rates[source]).max(axis=0)
        return np.mean(strongest < BLANK), strongest.max()

    def measured(chosen: np.ndarray | None) -> np.ndarray:
        job = circuit, [source], measure, chosen, "Looking for blank fields"
        return np.array(list(training.responses(*job))).T

    count = len(training.images)
    shares, peaks = measured(np.linspace(0, count - 1, min(count, _SAMPLE)).astype(int))
    if shares.mean() <= BLANK_SHARE:
        return circuit
    if count > _SAMPLE:
        peaks = measured(None)[1]
    # Faint stimuli must stay visible. Rounding gives every backend the same threshold.
    peaks = peaks[peaks > own]
    threshold = float(f"{min(FLOOR, OF_PEAK * peaks.min()):.3g}") if len(peaks) else own
    if threshold <= own:
        return circuit
    populations = [_raised(p, threshold) if p.name in CELLS else p for p in circuit.populations]
    return circuit.replace(populations=populations)


def without_noise_floor(circuit: Circuit) -> Circuit:
    """Give the circuit whose rules leave its threshold as it is."""
    return circuit.replace(
        learning=[
            rule.replace(noise_floor=False) if "noise_floor" in rule.fields() else rule
            for rule in circuit.learning
        ]
    )


def _raised(population: Population, threshold: float) -> Population:
    """The declaration states it too, since verification allows for no threshold unasked."""
    if declared := population.computes:
        declared = declared.replace(parameters={**declared.parameters, "threshold": threshold})
    parameters = {**population.parameters, "threshold": threshold}
    return population.replace(parameters=parameters, computes=declared)
