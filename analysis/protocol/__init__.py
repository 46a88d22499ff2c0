"""The article's protocol, and cross-validation: scores on images that training never saw."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.errors import DataError
from v1circuits.learning import configure
from v1circuits.learning.readout import check_readout
from v1circuits.models.catalogue import get_circuit
from v1circuits.recognition.classifier import train, versions
from v1circuits.recognition.training import survey
from v1circuits.runtime.checkpoints import Checkpoint, key_of, resumable
from v1circuits.runtime.files import PathLike, atomic_write, cache_dir
from v1circuits.spec.circuit import Circuit
from v1circuits.workers import spread

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Score:
    """Counts of test images on (true class, predicted class), and how they came about.

    Attributes
    ----------
    strength, validation : the readout's penalty, and its score within the training images.
    seconds : how long the split took when it was computed.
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


@dataclass(frozen=True, eq=False)
class Split:
    """One random split of the protocol: everything that its score depends on."""

    circuit: Circuit
    data: Dataset
    n_train: int = 30
    n_test: int = 50
    seed: int = 0
    run: int = 0
    readout: str = "ridge"

    def indices(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the training images, and of the test images."""
        return self.data.split(self.n_train, self.n_test, self.seed, self.run)

    def compute(self, n_jobs: int | None = -1, progress: bool = False) -> Score:
        """Train and test, whatever the cache holds."""
        options = {"n_jobs": n_jobs, "progress": progress}
        seed = [self.seed, self.run, 1]  # Another stream than the one that chose the images
        return _test(self.circuit, self.data, *self.indices(), self.readout, seed, options)

    def recall(self) -> Score | None:
        """Give the score that `keep` stored, if there is one."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._path().read_bytes())
            if stored.pop("version") == FORMAT_VERSION:
                return Score(np.array(stored.pop("confusion")), **stored)
        return None

    def keep(self, score: Score) -> None:
        """Store a finished score in the cache, unless that cannot be written."""
        stored = {**vars(score), "confusion": score.confusion.tolist(), "version": FORMAT_VERSION}
        with suppress(OSError), atomic_write(self._path()) as file:
            file.write(json.dumps(stored).encode())

    def _path(self) -> Path:
        settings = *map(int, (self.n_train, self.n_test, self.seed, self.run)), self.readout
        key = key_of(self.circuit.fingerprint(), self.data.fingerprint, *settings)
        return cache_dir(create=False) / "splits" / f"{key}.json"


def score_splits(
    splits: Sequence[Split],
    *,
    fresh: bool = False,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    progress: bool = False,
) -> list[Score]:
    """Score splits of any models: a benchmark's runs, or the rows of a table.

    Each score is kept as it is finished and, unless `fresh`, is never computed again.
    """
    from tqdm import tqdm

    scores = {i: score for i, s in enumerate(splits) if not fresh and (score := s.recall())}
    todo = [i for i in range(len(splits)) if i not in scores]
    # Mending a bad image changes the data, so it must be found before the first split is spent.
    needed: dict[Dataset, set[int]] = {}
    for split in (splits[i] for i in todo):
        check_readout(split.readout, 1)
        needed.setdefault(split.data, set()).update(*split.indices())
    for data, indices in needed.items():
        survey(data.take(sorted(indices))[0], n_jobs, progress)

    compute = partial(Split.compute, n_jobs=n_jobs, progress=progress and scheduler is None)
    quiet = not (progress and todo)
    with tqdm(None, "Splits", len(splits), initial=len(scores), delay=1, disable=quiet) as bar:
        for number, score in spread(compute, [splits[i] for i in todo], scheduler):
            splits[todo[number]].keep(score)
            scores[todo[number]] = score
            bar.update()
    return [scores[i] for i in range(len(splits))]


@dataclass(frozen=True, eq=False)
class Benchmark:
    """The `scores` of one model's `splits`."""

    splits: list[Split]
    scores: list[Score]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.splits[0].data.classes

    @property
    def accuracies(self) -> list[float]:
        return [score.accuracy for score in self.scores]

    @property
    def accuracy(self) -> float:
        """The mean over the splits, in percent."""
        return float(np.mean(self.accuracies))

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation over the splits, if there are several."""
        return float(np.std(self.accuracies, ddof=1)) if len(self.scores) > 1 else None

    @property
    def total(self) -> Score:
        """The test images of all the splits together."""
        return Score(np.sum([score.confusion for score in self.scores], axis=0))

    def as_dict(self) -> dict[str, Any]:
        """What ``v1circuits benchmark --json`` writes."""
        first = self.splits[0]
        rules = [{"rule": type(rule).__name__, **rule.fields()} for rule in first.circuit.learning]
        return {
            "format": "v1circuits-benchmark",
            "version": FORMAT_VERSION,
            "model": first.circuit.name,
            "accuracy": self.accuracy,
            "deviation": self.deviation,
            "runs": self.accuracies,
            "n_classes": len(self.classes),
            "seed": int(first.seed),
            "settings": {
                "train": int(first.n_train),
                "test": int(first.n_test),
                "readout": first.readout,
                "strengths": [score.strength for score in self.scores],
                "wiring": first.circuit.fingerprint(),
                "learning": json.loads(json.dumps(rules, default=repr)),
            },
            "data": {
                "name": first.data.name,
                "images": len(first.data.images),
                "fingerprint": first.data.fingerprint,
            },
            "seconds": [score.seconds for score in self.scores],
            "versions": versions(),
            "per_class": dict(zip(self.classes, self.total.per_class.tolist(), strict=True)),
            "confusion": self.total.confusion.tolist(),
        }


def benchmark(
    model: Circuit | PathLike = "ec-llr",
    data: Dataset | PathLike | None = None,
    *,
    n_train: int = 30,
    n_test: int = 50,
    runs: int = 5,
    seed: int = 0,
    readout: str = "ridge",
    n_prototypes: int | None = None,
    c2: str | None = None,
    **options: Any,
) -> Benchmark:
    """Run the article's protocol on a folder of classes, or with no `data` on Caltech101.

    Each of `runs` random splits trains on `n_train` images a class, and tests on up to `n_test` of
    the rest. `options` are those of `score_splits`.
    """
    for name, value in {"n_train": n_train, "n_test": n_test, "runs": runs}.items():
        if value < 1:
            raise DataError(f"{name} is {value}: give 1 or more")
    circuit = configure(get_circuit(model), n_prototypes, c2)
    data = load_dataset(data)
    splits = [Split(circuit, data, n_train, n_test, seed, run, readout) for run in range(runs)]
    return Benchmark(splits, score_splits(splits, **options))


def cross_validate(
    model: Circuit | PathLike,
    data: Dataset | PathLike,
    folds: int = 5,
    *,
    seed: int = 0,
    readout: str = "ridge",
    **options: Any,
) -> Score:
    """Test every image once, with scales, prototypes and readout all learned without it.

    Copies of one image share a fold. `options` are the `n_jobs`, `scheduler` and `progress` of
    `train`.
    """
    from tqdm import tqdm

    if folds < 2:
        raise DataError(f"folds is {folds}: give 2 or more")
    circuit, data = get_circuit(model), load_dataset(data)
    data.require(2, "cross-validation")
    progress = options.get("progress", False)
    keys = survey(data.images, options.get("n_jobs", -1), progress)
    lots = np.random.default_rng([seed, folds]).random(len(keys))
    pictures = np.unique([signature for signature, _ in keys], return_inverse=True)[1]
    # Dealing the classes out in turn gives each fold its share of each.
    dealt = dict.fromkeys(pictures[np.lexsort((lots[pictures], data.labels))])
    turns = {picture: turn % folds for turn, picture in enumerate(dealt)}
    fold_of = np.array([turns[picture] for picture in pictures])

    def confusion(fold: int) -> np.ndarray:
        indices = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        return _test(circuit, data, *indices, readout, [seed, fold, 2], options).confusion

    with resumable():
        job = circuit.fingerprint(), data.fingerprint, folds, seed, readout
        steps = tqdm(np.unique(fold_of).tolist(), "Folds", delay=1, disable=not progress)
        counts = [Checkpoint(job, fold).recall(partial(confusion, fold)) for fold in steps]
    return Score(np.sum(counts, axis=0))


def _test(
    circuit: Circuit,
    data: Dataset,
    seen: np.ndarray,
    unseen: np.ndarray,
    readout: str,
    seed: list[int],
    options: dict[str, Any],
) -> Score:
    start = time.perf_counter()
    names = np.array(data.classes)
    with resumable():
        images, labels = data.take(seen)
        classifier = train(
            images, names[labels], circuit, readout=readout, seed=seed, attention=False, **options
        )
        images, labels = data.take(unseen)
        predicted = [data.classes.index(name) for name in classifier.predict(images, **options)]
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (labels, np.array(predicted)), 1)
    fitted = classifier.readout
    return Score(confusion, fitted.strength, fitted.validation, time.perf_counter() - start)
