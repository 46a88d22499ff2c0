"""Cross-validation."""

from functools import partial
from typing import Any

import numpy as np

from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.protocol.copies import grouped
from v1circuits.analysis.protocol.scores import Score, train_and_test
from v1circuits.backends.devices import identity_of
from v1circuits.errors import DataError
from v1circuits.learning.groups import class_counts, deal, joined
from v1circuits.models.catalogue import get_circuit
from v1circuits.recognition.training import survey
from v1circuits.runtime.checkpoints import Checkpoint, resumable
from v1circuits.runtime.files import PathLike
from v1circuits.spec.circuit import Circuit


def cross_validate(
    model: Circuit | PathLike,
    data: Dataset | PathLike,
    folds: int = 5,
    *,
    seed: int = 0,
    readout: str | None = None,
    **options: Any,
) -> Score:
    """Test every image once, with scales, prototypes and readout all learned without it.

    Parameters
    ----------
    model : Circuit, str or path
        A circuit, a shipped model's name or a wiring file.
    data : Dataset or path
        A folder of classes or a table. Each class needs two images or more, in two groups or more.
    folds : int
        How many parts the images are dealt into. A group shares a fold, and with no groups, so do
        near copies. With fewer groups than folds, each group is a fold.
    seed : int
        Decides the folds, and what learning samples from them.
    readout : {"ridge", "svm", "svm-pairs"}, optional
        The linear classifier. By default the model's own.
    **options
        The ``device``, ``n_jobs``, ``scheduler`` and ``progress`` of `v1circuits.train`.

    Returns
    -------
    Score
        The counts of all the folds together.
    """
    from tqdm import tqdm

    if folds < 2:
        raise DataError(f"folds is {folds}: give 2 or more")
    circuit, data = get_circuit(model), load_dataset(data)
    data.require(2, "cross-validation")
    progress, device = options.get("progress", False), identity_of(options.get("device"))
    data = grouped(data, options.get("n_jobs", -1), progress).data
    keys = survey(data.images, options.get("n_jobs", -1), progress)
    lots = np.random.default_rng([seed, folds]).random(len(keys))
    pictures = np.unique([signature for signature, *_ in keys], return_inverse=True)[1]
    fold_of = _folds(data, pictures, folds, lots)

    def confusion(fold: int) -> np.ndarray:
        indices = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        return train_and_test(circuit, data, *indices, readout, [seed, fold, 2], options).confusion

    with resumable():
        content = data.classes, data.labels, fold_of, [digest for _, digest, _ in keys]
        groups = None if data.groups is None else np.asarray(data.groups).tolist()
        job = circuit, content, groups, folds, seed, readout, device
        saved = {fold: Checkpoint(job, fold) for fold in np.unique(fold_of).tolist()}
        steps = tqdm(saved, "Folds", delay=1, disable=not progress)
        counts = [saved[fold].recall(partial(confusion, fold)) for fold in steps]
    return Score(np.sum(counts, axis=0))


def _folds(data: Dataset, pictures: np.ndarray, folds: int, lots: np.ndarray) -> np.ndarray:
    """Each image's fold. Copies have one number in `pictures`."""
    if data.groups is None:
        # Dealing the classes out in turn gives each fold its share of each.
        dealt = dict.fromkeys(pictures[np.lexsort((lots[pictures], data.labels))])
        turns = {picture: turn % folds for turn, picture in enumerate(dealt)}
        return np.array([turns[picture] for picture in pictures])
    groups = joined(pictures, data.groups)
    fold_of = deal(groups, data.labels, folds, lots[: groups.max() + 1])
    spread = np.count_nonzero(class_counts(fold_of, data.labels), axis=0)
    if spread.min() < 2:
        raise DataError(
            f"with groups kept whole, all of class {data.classes[spread.argmin()]!r} falls in one "
            "fold, and would be tested without being learned: give it images of other groups"
        )
    return fold_of
