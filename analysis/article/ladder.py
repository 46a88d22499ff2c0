"""From our settings to the published ones, one departure at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from v1circuits.analysis.article.claims import Difference
from v1circuits.analysis.article.rows import Row
from v1circuits.analysis.article.tables import Results, mean_and_spread
from v1circuits.analysis.datasets import Dataset
from v1circuits.analysis.protocol import Score, Split, score_splits
from v1circuits.analysis.reporting.tables import markdown_table
from v1circuits.geometry import Region
from v1circuits.learning import ImprintPrototypes, configure
from v1circuits.learning.groups import validation_keys
from v1circuits.learning.imprinting import fixed_widths
from v1circuits.learning.readout import fit_readout
from v1circuits.models import networks
from v1circuits.models.published import REACH, READOUT, SIGMA, imprinting, published_s1
from v1circuits.recognition.extraction import extract
from v1circuits.recognition.training import learn, training_set
from v1circuits.runtime.threads import limit_blas
from v1circuits.spec.circuit import Circuit

#: Each is applied on top of those before it, and the last gives the published network.
STEPS: dict[str, Callable[[Circuit], Circuit]] = {
    "Our settings": lambda circuit: circuit,
    "Limited C2 reaches 5.75%, not 11%": partial(imprinting, tolerance=REACH),
    "Global C2": partial(imprinting, c2="global"),
    "S1 only where the whole filter fits": published_s1,
    "The RBF's σ is 1": partial(imprinting, sigma=SIGMA),
    "An SVM for each class, not ridge": partial(Circuit.replace, readout="svm"),
    "An SVM for each pair: as published": partial(Circuit.replace, readout=READOUT),
}
#: With the article's figure for each, in Table 3.
_NETWORKS: dict[str, tuple[Callable[[], Circuit], float]] = {
    "HMAX": (networks.hmax, 42),
    "EC (LLR)": (networks.saliency_network, 62),
}


def _after(network: Callable[[], Circuit], count: int) -> Circuit:
    circuit = network()
    for step in list(STEPS.values())[:count]:
        circuit = step(circuit)
    return circuit


LADDER = tuple(
    Row(label, name, partial(_after, network, count), figure if count == len(STEPS) else None)
    for name, (network, figure) in _NETWORKS.items()
    for count, label in enumerate(STEPS, 1)
)


class _Features(NamedTuple):
    fitted: Circuit
    seen: np.ndarray
    labels: Any
    keys: Any
    unseen: np.ndarray


@dataclass(frozen=True, eq=False)
class Rung(Split):
    """A split that takes its features from the one before, if only the width or readout differs."""

    last: dict[Any, _Features] = field(default_factory=dict)

    def _features(self, circuit: Circuit, work: dict[str, Any]) -> _Features:
        if (circuit, self.run) not in self.last:
            self.last.clear()
            (images, codes), (others, _) = map(self.data.take, self.indices())
            names = np.array(self.data.classes)[codes]
            groups = None if self.data.groups is None else self.data.groups[self.indices()[0]]
            own = training_set(circuit, images, names, work["n_jobs"], work["progress"], groups)
            keys = validation_keys(own.digests, own.groups, np.asarray(own.labels))
            fitted = learn(circuit, own, [self.seed, self.run, 1], **work)
            seen, unseen = (extract(fitted, part, **work) for part in (own.images, others))
            self.last[circuit, self.run] = _Features(fitted, seen, own.labels, keys, unseen)
        return self.last[circuit, self.run]

    def compute(self, n_jobs: int | None = -1, progress: bool = False) -> Score:
        work = {"device": self.device, "n_jobs": n_jobs, "progress": progress}
        tuned = imprinting(self.circuit, sigma=None).replace(readout="ridge")
        fitted, seen, labels, keys, unseen = self._features(tuned, work)
        (rule,) = (r for r in self.circuit.learning if isinstance(r, ImprintPrototypes))
        if rule.sigma is not None:
            # A Gaussian of one width is a power of that of another.
            region = fitted.projection("s2->c2").geometry
            assert isinstance(region, Region)
            widths = fixed_widths(rule.sigma, region.sizes)
            power = (fitted.population("s2").parameters["sigma"] / widths) ** 2
            seen, unseen = ((rows**power).astype(np.float32) for rows in (seen, unseen))
        with limit_blas(n_jobs):
            readout = fit_readout(
                seen, labels, self.circuit.readout, groups=keys, device=self.device
            )
        predicted = [self.data.classes.index(name) for name in readout.predict(unseen)]
        confusion = np.zeros((len(self.data.classes),) * 2, int)
        np.add.at(confusion, (self.data.take(self.indices()[1])[1], np.array(predicted)), 1)
        return Score(confusion, readout.strength, readout.validation)


def score_ladder(
    rows: Sequence[Row],
    data: Dataset,
    runs: int,
    seed: int,
    n_prototypes: int | None,
    device: str | None,
    **options: Any,
) -> Results:
    """As `score_rows`, but each split climbs all the steps before the next starts."""
    circuits = [configure(row.circuit(), n_prototypes) for row in rows]
    shared: dict[str, Any] = {"seed": seed, "device": device, "last": {}}
    rungs = [
        Rung(circuit, data, row.n_train, run=run, **shared)
        for run in range(runs)
        for row, circuit in zip(rows, circuits, strict=True)
    ]
    accuracies = [score.accuracy for score in score_splits(rungs, **options)]
    return dict(zip(rows, np.reshape(accuracies, (runs, len(rows))).T, strict=True))


def ladder_table(results: Results) -> str:
    """Each step's accuracy, and its paired difference from the step before."""
    lines: dict[str, list[str]] = {}
    before: dict[str, np.ndarray] = {}
    theirs = []
    for row, accuracies in results.items():
        last, before[row.column] = before.get(row.column), accuracies
        change = "" if last is None else str(Difference.between(accuracies, last))
        lines.setdefault(row.label, [row.label]).extend([mean_and_spread(accuracies), change])
        theirs += [f"{row.article:g}", ""] if row.article else []
    header = ["Settings", *(cell for name in before for cell in (name, "Change"))]
    return markdown_table(header, [*lines.values(), ["The article's figure", *theirs]])
