"""Train on some images, and count the answers on others."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from v1circuits.analysis.datasets import Dataset
from v1circuits.recognition.trainer import train
from v1circuits.runtime.checkpoints import resumable
from v1circuits.spec.circuit import Circuit


@dataclass(frozen=True, eq=False)
class Score:
    """How a classifier did on test images.

    Attributes
    ----------
    confusion : ndarray (true class, predicted class)
        Counts of test images.
    strength, validation : float or None
        The readout's penalty, and its score within the training images.
    seconds : float or None
        How long the split took when it was computed.

    Examples
    --------
    >>> Score(np.array([[90, 0], [5, 5]])).accuracy
    75.0
    """

    confusion: np.ndarray
    strength: float | None = None
    validation: float | None = None
    seconds: float | None = None

    @property
    def per_class(self) -> np.ndarray:
        """Each class's accuracy, in percent."""
        return 100 * self.confusion.diagonal() / self.confusion.sum(axis=1)

    @property
    def accuracy(self) -> float:
        """The mean of the classes' accuracies, in percent."""
        return float(self.per_class.mean())


def train_and_test(
    circuit: Circuit,
    data: Dataset,
    seen: np.ndarray,
    unseen: np.ndarray,
    readout: str | None,
    seed: list[int],
    options: dict[str, Any],
) -> Score:
    """Train on the images at the indices `seen`, and score those at `unseen`."""
    start = time.perf_counter()
    names = np.array(data.classes)
    with resumable():
        images, labels = data.take(seen)
        groups = None if data.groups is None else np.asarray(data.groups)[seen]
        classifier = train(
            images,
            names[labels],
            circuit,
            groups=groups,
            readout=readout,
            seed=seed,
            attention=circuit.attends,
            calibrate=False,
            **options,
        )
        images, labels = data.take(unseen)
        predicted = [data.classes.index(name) for name in classifier.predict(images, **options)]
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (labels, np.array(predicted)), 1)
    fitted = classifier.readout
    return Score(confusion, fitted.strength, fitted.validation, time.perf_counter() - start)
