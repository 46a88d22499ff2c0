"""Keeps a test image's near copies out of training, where the user gave no groups."""

from dataclasses import replace

import numpy as np

from v1circuits.analysis.datasets import Dataset
from v1circuits.learning.groups import near_copies
from v1circuits.recognition.training import survey


def grouped(data: Dataset, n_jobs: int | None = -1, progress: bool = False) -> Dataset:
    """The data, with a group for each set of near copies unless it has groups of its own."""
    if data.groups is not None:
        return data
    order = np.arange(len(data.images)) if data.order is None else data.order
    images, labels = data.take(order)
    groups = near_copies([outline for *_, outline in survey(images, n_jobs, progress)], labels)
    return data if groups is None else replace(data, groups=groups[np.argsort(order)])
