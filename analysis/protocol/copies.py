"""Keeps a test image's near copies out of training, where the user gave no groups."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from v1circuits.analysis.datasets import Dataset
from v1circuits.learning.groups import near_copies
from v1circuits.recognition.training import survey


class Grouped(NamedTuple):
    """The data, and how many of its images have near copies but stay apart, as trials do."""

    data: Dataset
    apart: int = 0


def grouped(data: Dataset, n_jobs: int | None = -1, progress: bool = False) -> Grouped:
    """Give a group to each set of near copies, unless the data has groups of its own."""
    if data.groups is not None:
        return Grouped(data)
    order = np.arange(len(data.images)) if data.order is None else data.order
    images, labels = data.take(order)
    groups, apart = near_copies([own for *_, own in survey(images, n_jobs, progress)], labels)
    if groups is not None:
        data = replace(data, groups=groups[np.argsort(order)])
    return Grouped(data, apart)
