"""What a learning rule is, and what it learns from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from v1circuits.errors import DataError
from v1circuits.learning.labels import NoClasses
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.rules import RuleSpec


@dataclass(frozen=True)
class Training:
    """What a rule learns from: the training set, and nothing else.

    Attributes
    ----------
    images : sequence
        Each as `load_image` takes it.
    labels : ndarray, shape (image,), or None
        Each image's class, if they were given.
    rng : numpy.random.Generator
        The source of every random choice.
    map : callable
        ``map(function, items, description)`` works in parallel and yields results in order.
    """

    images: Sequence[Any]
    labels: np.ndarray | None
    rng: np.random.Generator
    map: Callable[[Callable[[Any], Any], Sequence[Any], str], Iterator[Any]]

    def classes(self, purpose: str) -> tuple[np.ndarray, np.ndarray]:
        """Give the classes, and refuse a training set that has fewer than two.

        Parameters
        ----------
        purpose : str
            What needs them, for the error's message.

        Returns
        -------
        classes : ndarray, shape (class,)
            The labels, sorted.
        indices : ndarray, shape (image,)
            Each image's place among them.
        """
        if self.labels is None:
            raise NoClasses(
                f"{purpose} needs labelled images: give labels, or a folder with every image in "
                "its class's subfolder"
            )
        if self.labels.ndim != 1:
            raise DataError(f"{purpose} needs one label an image, not shape {self.labels.shape}")
        classes, indices = np.unique(self.labels, return_inverse=True)
        if len(classes) < 2:
            raise DataError(f"{purpose} needs two classes or more, but has only '{classes[0]}'")
        return classes, indices


class Rule(RuleSpec, ABC):
    """Says what a circuit has yet to learn, and learns it.

    A rule is a ``@dataclass(frozen=True, eq=False)`` that defines `apply`. It overrides `reads` and
    `adds`, so that a circuit can check it before any image is read.
    """

    @abstractmethod
    def apply(self, circuit: Circuit, training: Training) -> Circuit:
        """Learn from a training set.

        Parameters
        ----------
        circuit : Circuit
            It has the populations that `reads` names.
        training : Training
            The images, their labels and the random generator.

        Returns
        -------
        Circuit
            A copy with the learned weights in it.
        """
