"""Labelled images, and their random splits."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from v1circuits.errors import DataError
from v1circuits.imaging.images import image_digest


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images, each with its class.

    Attributes
    ----------
    name : str
        What reports call it.
    classes : tuple of str
        The classes' names.
    images : list
        Paths or arrays.
    labels : ndarray (image,)
        Each image's index into `classes`.
    """

    name: str
    classes: tuple[str, ...]
    images: list
    labels: np.ndarray

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the classes and of every image's content, wherever the files are."""
        digest = hashlib.sha256(ascii((self.classes, self.labels.tolist())).encode())
        for image in self.images:
            digest.update(image_digest(image).encode())
        return digest.hexdigest()

    def split(
        self, n_train: int = 30, n_test: int = 50, seed: int = 0, run: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw training and test images at random from each class.

        Parameters
        ----------
        n_train : int
            Training images a class.
        n_test : int
            The most test images a class. They are drawn from the rest.
        seed, run : int
            Together they decide the draw.

        Returns
        -------
        train, test : ndarray of int
            Indices into `images`, class by class.
        """
        self.require(n_train + 1, f"training on {n_train} and testing on the rest")
        rng = np.random.default_rng([seed, run])
        train, test = [], []
        for label in range(len(self.classes)):
            members = np.flatnonzero(self.labels == label)
            members = members[rng.permutation(len(members))]
            train.append(members[:n_train])
            test.append(members[n_train : n_train + n_test])
        return np.concatenate(train), np.concatenate(test)

    def take(self, indices: Iterable[int]) -> tuple[list, np.ndarray]:
        """Give some of the images, and their labels.

        Parameters
        ----------
        indices : iterable of int
            Indices into `images`.

        Returns
        -------
        images : list
            Paths or arrays, in the order given.
        labels : ndarray (image,)
            Their indices into `classes`.
        """
        chosen = list(indices)
        return [self.images[index] for index in chosen], self.labels[chosen]

    def require(self, least: int, purpose: str) -> None:
        """Refuse the data if a class has fewer than `least` images.

        Parameters
        ----------
        least : int
            The images that each class needs.
        purpose : str
            What needs them, for the error's message.
        """
        counts = np.bincount(self.labels, minlength=len(self.classes))
        if counts.min() < least:
            others = np.count_nonzero(counts < least) - 1
            raise DataError(
                f"class {self.classes[counts.argmin()]!r} has too few images ({counts.min()})"
                + (f", as do {others} more" if others else "")
                + f": {purpose} needs {least} in each class"
            )
