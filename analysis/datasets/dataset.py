"""Labelled images, and their random splits."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from v1circuits.errors import DataError
from v1circuits.imaging.images import image_digest
from v1circuits.learning.groups import class_counts

_DRAWS = 200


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
    groups : ndarray (image,), optional
        Each image's group. No split or fold trains on one part of a group and tests on another.
    order : ndarray (image,), optional
        The images' indices in the order that splits draw from, so that sorting a table's rows
        changes no split. By default, their own order.
    """

    name: str
    classes: tuple[str, ...]
    images: list
    labels: np.ndarray
    groups: np.ndarray | None = None
    order: np.ndarray | None = None

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the classes, the groups and every image's content, wherever the files are."""
        images, labels = self.take(self._order)
        digest = hashlib.sha256(ascii((self.classes, labels.tolist())).encode())
        if self.groups is not None:
            digest.update(ascii(np.asarray(self.groups)[self._order].tolist()).encode())
        for image in images:
            digest.update(image_digest(image).encode())
        return digest.hexdigest()

    @property
    def _order(self) -> np.ndarray:
        return np.arange(len(self.images)) if self.order is None else self.order

    def split(
        self, n_train: int = 30, n_test: int = 50, seed: int = 0, run: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw training and test images at random from each class.

        With `groups`, whole groups are drawn for training until every class has enough. Their
        spare images are left out, and the test images come from the other groups.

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
        seen = None if self.groups is None else self._training_groups(n_train, rng)
        train, test = [], []
        for label in range(len(self.classes)):
            members = self._order[self.labels[self._order] == label]
            members = members[rng.permutation(len(members))]
            own = np.arange(len(members)) < n_train if seen is None else seen[members]
            train.append(members[own][:n_train])
            test.append(members[~own][:n_test])
        return np.concatenate(train), np.concatenate(test)

    def _training_groups(self, n_train: int, rng: np.random.Generator) -> np.ndarray:
        """Mark the images of groups that give each class `n_train`, and leave it some to test."""
        groups = np.unique(np.asarray(self.groups), return_inverse=True)[1]
        counts = class_counts(groups, self.labels)
        totals = counts.sum(axis=0)
        for _ in range(_DRAWS):
            chosen, have = np.zeros(len(counts), bool), np.zeros_like(totals)
            for group in rng.permutation(len(counts)):
                if counts[group, have < n_train].any() and (have + counts[group] < totals).all():
                    chosen[group], have = True, have + counts[group]
            if have.min() >= n_train:
                return chosen[groups]
        short = have.argmin()
        raise DataError(
            f"class {self.classes[short]!r} has {totals[short]} images in "
            f"{np.count_nonzero(counts[:, short])} group(s), and no draw of whole groups gave it "
            f"{n_train} to train on and some to test: train on fewer, or add groups. Near "
            "copies count as one group, unless a table gives the groups"
        )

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
