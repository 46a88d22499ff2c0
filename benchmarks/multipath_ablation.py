"""What each pathway and mechanism of multipath adds, on images that no published score tests.

    python benchmarks/multipath_ablation.py CALTECH101 SCENES CIFAR [TABLE ...]

SCENES and CIFAR have the folders train/ and test/. Each pathway's C2 is kept in the cache, so a
stopped run goes on.
"""

import json
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path

import click
import numpy as np

from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.tolerance import CONDITIONS, display
from v1circuits.geometry import SoftGrid
from v1circuits.learning import fit
from v1circuits.learning.readout import fit_readout
from v1circuits.models.multipath import multipath
from v1circuits.recognition.extraction import extract
from v1circuits.runtime.checkpoints import key_of
from v1circuits.runtime.files import atomic_write, cache_dir, file_digest
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.wiring import Wiring, excite

RESULTS = Path(__file__).parents[1] / "figures" / "multipath_ablation.json"
NETWORK = multipath()
(RULE,) = NETWORK.learning
PATHWAYS = {pathway.name: pathway for pathway in RULE.pathways}
LEARNED_FROM, DRAWS = 150, 20
Rows = Iterator[tuple[str, list[float]]]


def alone(name: str, **changes: object) -> Circuit:
    """One pathway, with some of its settings changed."""
    pathway = PATHWAYS[name].replace(**changes)
    rule = RULE.replace(pathways=pathway, count=RULE.count // len(PATHWAYS))
    return NETWORK.up_to(pathway.source).replace(learning=rule)


class Validation:
    """Up to `most` of the allowed images of each class that has `least` of them."""

    def __init__(self, data: Dataset, allowed: np.ndarray, least: int, most: int) -> None:
        rng = np.random.default_rng(0)
        members = [allowed[data.labels[allowed] == k] for k in range(len(data.classes))]
        chosen = [rng.permutation(own)[:most] for own in members if len(own) >= least]
        self.images, self.labels = data.take(rng.permutation(np.concatenate(chosen)))
        self.key, self.least, self.even = (
            key_of(*map(file_digest, self.images)),
            least,
            least == most,
        )

    def c2(self, circuit: Circuit, edit: Callable[[Circuit], Circuit] | None = None) -> np.ndarray:
        """Short rows with the same dot products as the centred C2 vectors, so the same scores."""
        key = key_of(circuit.fingerprint(), edit and edit.__name__, self.key)
        path = cache_dir() / "ablation" / f"{key}.npy"
        if not path.exists():
            fitted = fit(circuit, self.images[:LEARNED_FROM])
            rows = extract(edit(fitted) if edit else fitted, self.images)
            rows -= rows.mean(axis=0)
            gram = (rows @ rows.T).astype(float)
            gram[np.diag_indices_from(gram)] += 1e-4 * gram.diagonal().mean()
            with atomic_write(path) as file:
                np.save(file, np.linalg.cholesky(gram).astype(np.float32))
        return np.load(path)

    def score(self, rows: np.ndarray) -> float:
        """By leave-one-out, or by draws of equal classes where those differ in size."""
        labels, options = self.labels, {"standardize": False, "strength": 0.1}
        if self.even:
            return fit_readout(rows, labels, **options).validation
        rng, scores = np.random.default_rng(0), []
        members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        for _ in range(DRAWS):
            seen, unseen = zip(
                *(np.split(rng.permutation(own), [self.least - 1]) for own in members), strict=True
            )
            train = np.concatenate(seen)
            right = fit_readout(rows[train], labels[train], **options).predict(rows) == labels
            scores += [right[own].mean() for own in unseen]
        return 100 * float(np.mean(scores))


def validation_sets(caltech: str, scenes: Path, cifar: Path) -> list[Validation]:
    objects, places, tiny = map(load_dataset, (caltech, scenes / "train", cifar / "train"))
    tested = np.concatenate([objects.split(run=run)[1] for run in range(5)])
    repeated = set(map(file_digest, load_dataset(scenes / "test").images))
    return [
        Validation(objects, np.setdiff1d(np.arange(len(objects.labels)), tested), 7, 14),
        Validation(
            places, np.flatnonzero([file_digest(f) not in repeated for f in places.images]), 60, 60
        ),
        Validation(tiny, np.arange(len(tiny.labels)), 150, 150),
    ]


def pathways(sets: list[Validation]) -> Rows:
    for count in (1, len(PATHWAYS) - 1, len(PATHWAYS)):
        for names in combinations(PATHWAYS, count):
            scores = [s.score(np.hstack([s.c2(alone(name)) for name in names])) for s in sets]
            yield " + ".join(names), scores


def first_order(circuit: Circuit) -> Circuit:
    wiring = Wiring(circuit.name, circuit)
    wiring.add("counts", "sqrt(x)", x=excite("shape_gate", PATHWAYS["shape"].regions))
    return wiring.circuit()


def mechanisms(sets: list[Validation]) -> Rows:
    """Each is taken out of the shape pathway alone."""
    variants = {
        "intact": (alone("shape"),),
        "no second order: C2 pools the gates": (alone("shape"), first_order),
        "one region": (alone("shape", regions=SoftGrid(1)),),
        "no magnitudes": (alone("shape", magnitudes=0),),
        "no adaptation": (alone("shape", adaptation=0),),
        "no saliency": (alone("shape", salient=False, noise=0),),
        "no whitening": (alone("shape", whitening=0),),
        "no mirror pooling": (alone("shape", mirroring=0),),
    }
    for label, variant in variants.items():
        yield label, [s.score(s.c2(*variant)) for s in sets]


def noise(sets: list[Validation]) -> Rows:
    """The whole network, trained on clean displays: its scores on clean and on noisy ones."""
    images, labels = sets[0].images, sets[0].labels
    rank = np.array([np.count_nonzero(labels[:k] == label) for k, label in enumerate(labels)])
    train = rank < sets[0].least - 1
    shown = [display(images[k]) for k in np.flatnonzero(train)]
    tests = [
        [display(images[k], CONDITIONS[condition], int(k)) for k in np.flatnonzero(~train)]
        for condition in ("clean", "noisy")
    ]
    variants = {
        "intact": {},
        "no noise floor": {"noise": 0},
        "no saliency": {"noise": 0, "salient": False},
    }
    for label, changes in variants.items():
        rule = RULE.replace(pathways=[pathway.replace(**changes) for pathway in RULE.pathways])
        fitted = fit(NETWORK.replace(learning=rule), shown)
        readout = fit_readout(extract(fitted, shown), labels[train], standardize=False)
        answers = [readout.predict(extract(fitted, own)) for own in tests]
        yield label, [100 * float(np.mean(own == labels[~train])) for own in answers]


TABLES = {table.__name__: table for table in (pathways, mechanisms, noise)}


@click.command(help=__doc__)
@click.argument("caltech")
@click.argument("scenes", type=Path)
@click.argument("cifar", type=Path)
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
def main(caltech: str, scenes: Path, cifar: Path, tables: tuple[str, ...]) -> None:
    sets = validation_sets(caltech, scenes, cifar)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results |= {"version": 2, "images": [len(s.labels) for s in sets]}
    for table in tables or TABLES:
        results[table] = {}
        for label, scores in TABLES[table](sets):
            click.echo(f"{table:<12}{label:<44}" + "".join(f"{score:6.1f}" for score in scores))
            results[table][label] = [round(score, 2) for score in scores]
            with atomic_write(RESULTS) as file:
                file.write(json.dumps(results, indent=1).encode() + b"\n")


if __name__ == "__main__":
    main()
