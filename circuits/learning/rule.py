"""What a learning rule is, and what it learns from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from v1circuits.errors import DataError
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.rules import RuleSpec


@dataclass(frozen=True)
class Training:
    """The training set, and nothing else.

    Attributes
    ----------
    map : ``map(function, items, description)`` works in parallel and yields results in order.
    """

    images: Sequence[Any]
    labels: np.ndarray | None
    rng: np.random.Generator
    map: Callable[[Callable[[Any], Any], Sequence[Any], str], Iterator[Any]]

    def classes(self, purpose: str) -> tuple[np.ndarray, np.ndarray]:
        """The sorted classes, and each image's index among them."""
        if self.labels is None:
            raise DataError(f"{purpose} needs labelled images: give labels, or a folder of classes")
        classes, indices = np.unique(self.labels, return_inverse=True)
        if len(classes) < 2:
            raise DataError(f"{purpose} needs two classes or more, but has only '{classes[0]}'")
        return classes, indices


class Rule(RuleSpec, ABC):
    """Says what a circuit has yet to learn, and learns it."""

    @abstractmethod
    def apply(self, circuit: Circuit, training: Training) -> Circuit:
        """The circuit with the learned weights in it."""
