"""Learns the scales of the target and null pools, by eq. 2."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from v1circuits.backends.shown import Response
from v1circuits.core.ggd import BETA, map_pool, tally
from v1circuits.errors import DataError, WiringError, unknown
from v1circuits.learning.noise_floor import with_noise_floor
from v1circuits.learning.rule import Rule, Training
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Population


@dataclass(frozen=True, eq=False)
class LearnScales(Rule):
    """Gives two pools one ``a = alpha ** beta`` for each class and channel, by eq. 2.

    Every population that the pools reach then has one copy of its channels for each class.

    Parameters
    ----------
    source : str
        The population whose rate is ``|x| ** beta``.
    target, null : str
        The pools. Each holds its rate in a parameter ``a``.
    beta : float
        The GGD's shape. It must be the power that `source` applies.
    null_class : str, optional
        The label of the null hypothesis. By default, all classes but the target.
    noise_floor : bool
        First raise the threshold of "on" and "off" above faint noise, if the images are largely
        blank.
    """

    source: str = "magnitude"
    target: str = "target_pool"
    null: str = "null_pool"
    beta: float = BETA
    null_class: str | None = None
    noise_floor: bool = False

    def __post_init__(self) -> None:
        for field in ("source", "target", "null"):
            self._text(field)
        self._number("beta", above=0)
        self._flag("noise_floor")
        if self.null_class is not None:
            self._text("null_class")

    def reads(self) -> tuple[str, ...]:
        """Name the populations that must exist when it is applied.

        Returns
        -------
        tuple of str
            `source`, `target` and `null`.
        """
        return self.source, self.target, self.null

    def apply(self, circuit: Circuit, training: Training) -> Circuit:
        """Learn each class's scales from every response to its images.

        Parameters
        ----------
        circuit : Circuit
            It has the populations that `reads` names.
        training : Training
            The images, their labels and the random generator.

        Returns
        -------
        Circuit
            A copy that has ``classes``, with each pool's ``a`` on (class, channel).
        """
        classes, indices = training.classes(f"the top-down circuit {circuit.name!r}")
        labels = tuple(map(str, classes))
        if self.null_class not in (None, *labels):
            raise DataError(unknown("null class", self.null_class, labels))
        for pool in (self.target, self.null):
            if "a" not in circuit.population(pool).parameters:
                raise WiringError(f"LearnScales: the pool {pool!r} has no parameter 'a' to learn")
        if self.noise_floor:
            circuit = with_noise_floor(circuit, training)

        def measure(response: Response) -> np.ndarray:
            return tally(response.rates[self.source])

        own = np.zeros((len(labels), circuit.channels[self.source], 2))
        measured = training.responses(circuit, [self.source], measure, None, "Learning scales")
        for index, sums in zip(indices, measured, strict=True):
            own[index] += sums
        if self.null_class is None:
            rest = own.sum(axis=0) - own
        else:
            rest = np.broadcast_to(own[labels.index(self.null_class)], own.shape)
        pools = {self.target: map_pool(own, self.beta), self.null: map_pool(rest, self.beta)}
        populations = [
            p.replace(parameters={**p.parameters, "a": pools[p.name]}) if p.name in pools else p
            for p in circuit.populations
        ]
        return circuit.replace(populations=list(map(_unstated, populations)), classes=labels)


def _unstated(population: Population) -> Population:
    """The population without the scales that its declaration states, which learning replaces."""
    if (declared := population.computes) is None:
        return population
    kept = {k: v for k, v in declared.parameters.items() if k not in ("alpha_target", "alpha_null")}
    return population.replace(computes=declared.replace(parameters=kept))
