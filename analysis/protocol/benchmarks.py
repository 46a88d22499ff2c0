"""The article's protocol: one model over several random splits."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.protocol.copies import grouped
from v1circuits.analysis.protocol.scores import Score
from v1circuits.analysis.protocol.splits import Split, score_splits
from v1circuits.backends.devices import Device, identity_of
from v1circuits.errors import DataError
from v1circuits.recognition.settings import configured
from v1circuits.recognition.trainer import versions
from v1circuits.runtime.files import PathLike
from v1circuits.spec.circuit import Circuit

FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False)
class Benchmark:
    """One model's scores over several random splits.

    Attributes
    ----------
    splits : list of Split
        The splits.
    scores : list of Score
        One for each.
    """

    splits: list[Split]
    scores: list[Score]

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes' names, in the order of the confusion matrices."""
        return self.splits[0].data.classes

    @property
    def accuracies(self) -> list[float]:
        """Each split's mean per-class accuracy, in percent."""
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
        """Give every score and setting as plain data.

        Returns
        -------
        dict
            What ``v1circuits benchmark --json`` writes.
        """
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
                "groups": None if first.data.groups is None else len(set(first.data.groups)),
                "fingerprint": first.data.fingerprint,
            },
            "seconds": [score.seconds for score in self.scores],
            "versions": versions(first.device),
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
    readout: str | None = None,
    n_prototypes: int | None = None,
    c2: str | None = None,
    device: Device = None,
    **options: Any,
) -> Benchmark:
    """Run the article's protocol: train and test on random splits of each class.

    Parameters
    ----------
    model : Circuit, str or path
        A circuit, a shipped model's name or a wiring file.
    data : Dataset or path, optional
        A folder of classes or a table, as for `~v1circuits.analysis.datasets.load_dataset`. By
        default, Caltech101.
    n_train : int
        Training images a class.
    n_test : int
        The most test images a class.
    runs : int
        How many splits.
    seed : int
        Decides the splits, and what learning samples from them.
    readout : {"ridge", "svm", "svm-pairs"}, optional
        The linear classifier. By default the model's own.
    n_prototypes : int, optional
        How many prototypes to learn, instead of the model's own number.
    c2 : {"limited", "global"}, optional
        Where C2 pools, instead of the model's own choice.
    device : str or torch.device, optional
        Run in PyTorch on this device, such as "cuda". By default, on the CPU's fast path.
    **options
        The ``fresh``, ``n_jobs``, ``scheduler`` and ``progress`` of `score_splits`.

    Returns
    -------
    Benchmark
        Its ``accuracy`` is the mean over classes and splits, in percent.
    """
    for name, value in {"n_train": n_train, "n_test": n_test, "runs": runs}.items():
        if value < 1:
            raise DataError(f"{name} is {value}: give 1 or more")
    circuit = configured(model, n_prototypes, c2)
    identity_of(device)
    data = load_dataset(data)
    if data.name != "Caltech101":  # Its published protocol draws single images.
        data = grouped(data, options.get("n_jobs", -1), options.get("progress", False)).data
    splits = [
        Split(circuit, data, n_train, n_test, seed, run, readout, device) for run in range(runs)
    ]
    return Benchmark(splits, score_splits(splits, **options))
