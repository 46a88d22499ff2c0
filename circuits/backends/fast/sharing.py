"""Work that many runs over the same image files have in common: decoding, and the first layers.

The work travels with the images. A `Program` that is handed a `SharedImage` keeps its work there.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from v1circuits.imaging.images import ImagePath
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input


class SharedWork:
    """Keeps encoded images, and one front end's output for each, up to `budget` bytes of either.

    No file may change while it is in use.

    Attributes
    ----------
    front : Circuit or None
        Any circuit that is wired as this is, up to its output, takes that output from here.
    """

    def __init__(self, budget: int) -> None:
        self.budget, self._spent = budget, 0
        self._encoded: dict[tuple[Input, str], np.ndarray] = {}
        self._outputs: dict[str, np.ndarray] = {}
        self.front: Circuit | None = None

    def images(self, images: Iterable[Any]) -> list[Any]:
        """The same images, with each file's work kept here."""
        return [SharedImage(i, self) if isinstance(i, os.PathLike) else i for i in images]

    def share_front_end(self, circuit: Circuit) -> None:
        """Keep this unfitted circuit's first output from now on, in place of the last one's."""
        front = circuit.up_to(circuit.outputs[0])
        if front != self.front:
            self.front, self._outputs = front, {}

    def encoded(self, source: Input, path: str) -> np.ndarray:
        rates = self._encoded.get((source, path))
        if rates is None:
            rates = source.encode(path)
            if self._spent + rates.nbytes <= self.budget:
                self._spent += rates.nbytes
                self._encoded[source, path] = rates
        return rates

    def output(self, path: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        rates = self._outputs.get(path)
        if rates is None:
            rates = compute()
            if rates.nbytes * len(self._outputs) < self.budget:
                rates.flags.writeable = False
                self._outputs[path] = rates
        return rates


class SharedImage(ImagePath):
    """The path of an image file, and the `SharedWork` that keeps what was done with it."""

    def __init__(self, path: os.PathLike[str], work: SharedWork) -> None:
        super().__init__(path)
        self.work = work


class SharedInputs(dict[str, np.ndarray]):
    """A `SharedImage`, as a circuit's inputs encode it."""

    def __init__(self, circuit: Circuit, image: SharedImage) -> None:
        super().__init__({i.name: image.work.encoded(i, image.path) for i in circuit.inputs})
        self.image = image
