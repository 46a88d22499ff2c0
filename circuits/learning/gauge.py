"""A readout that also measures how unlike the training images each row is."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from v1circuits.backends.devices import Device
from v1circuits.learning.algebra import Algebra
from v1circuits.learning.design import blocks
from v1circuits.learning.readout import Readout

#: The kinds of image that show nothing. In a readout of them, class 0 is the training images.
NULLS = ("blank", "noise", "grating")
#: The columns that follow the classes' scores
MEASURES = len(NULLS) + 1


@dataclass(frozen=True, eq=False)
class Gauge(Readout):
    """A readout whose `scores` are **readings**: the classes' scores, and then four measures.

    The first three set the training images, at about +1, against blanks, noise and gratings, at
    about -1. The last is the squared distance from the mean row, which averages 1 in training.

    Attributes
    ----------
    nulls : Readout or None
        Of the training images and the three `NULLS`. A circuit that sees no pictures has none.
    """

    nulls: Readout | None = None

    @classmethod
    def of(cls, readout: Readout, nulls: Readout | None) -> Self:
        """Share the weights of a readout."""
        return cls(**{f.name: getattr(readout, f.name) for f in fields(Readout)}, nulls=nulls)

    @property
    def digest(self) -> str:
        """Of everything that decides the readings."""
        return f"{super().digest} {self.nulls and self.nulls.digest}"

    def scores(self, features: np.ndarray, device: Device = None) -> np.ndarray:
        """Give readings on (image, class + 4), as float32."""
        return np.hstack([super().scores(features, device), self.measures(features)])

    def measures(self, features: np.ndarray) -> np.ndarray:
        """Give the readings' last four columns alone."""
        measures = np.ones((len(features), MEASURES), np.float32)
        if self.nulls is not None:
            measures[:, :-1] = contrasts(self.nulls.scores(features))
        for rows in blocks(*features.shape):
            scaled = Algebra().scaled(features[rows], self.mean, self.gain)
            measures[rows, -1] = np.einsum("ij,ij->i", scaled, scaled)
        return measures


def contrasts(scores: np.ndarray) -> np.ndarray:
    """Set the training images' score against each null's."""
    return (scores[:, :1] - scores[:, 1:]) / 2
