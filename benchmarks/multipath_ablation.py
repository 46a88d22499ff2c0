"""What each pathway and mechanism of multipath adds, within the training images of one split.

    python benchmarks/multipath_ablation.py CALTECH101 [TABLE ...]

Scores are the readout's exact leave-one-out accuracy. No test image is read. Each pathway's C2 is
kept in the cache, so a stopped run goes on.
"""

import json
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path

import click
import numpy as np

from v1circuits.analysis.datasets import load_dataset
from v1circuits.geometry import SoftGrid
from v1circuits.learning import LearnPathways, fit
from v1circuits.learning.readout import fit_readout
from v1circuits.models.catalogue import get_circuit
from v1circuits.models.multipath import multipath
from v1circuits.recognition.extraction import extract
from v1circuits.runtime.checkpoints import key_of
from v1circuits.runtime.files import atomic_write, cache_dir
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.wiring import Wiring, excite

RESULTS = Path(__file__).parents[1] / "figures" / "multipath_ablation.json"
NETWORK = multipath()
(RULE,) = NETWORK.learning
PATHWAYS = {pathway.name: pathway for pathway in RULE.pathways}
Rows = Iterator[tuple[str, float]]


def alone(name: str, network: Circuit = NETWORK, **changes: object) -> Circuit:
    """One pathway at a gain of 1, with some of its settings changed."""
    (pathway,) = (p for p in network.learning[0].pathways if p.name == name)
    rule = LearnPathways(pathway.replace(gain=1, **changes), RULE.count // len(PATHWAYS))
    return network.up_to(pathway.source).replace(learning=rule)


class Validation:
    """The training images of the protocol's first split."""

    def __init__(self, source: str) -> None:
        self.data = load_dataset(source)
        self.images, self.labels = self.data.take(self.data.split()[0])

    def c2(self, circuit: Circuit, edit: Callable[[Circuit], Circuit] | None = None) -> np.ndarray:
        """Short rows with the same dot products as the centred C2 vectors, so the same scores."""
        key = key_of(circuit.fingerprint(), edit and edit.__name__, self.data.fingerprint)
        path = cache_dir() / "ablation" / f"{key}.npy"
        if not path.exists():
            fitted = fit(circuit, self.images)
            rows = extract(edit(fitted) if edit else fitted, self.images)
            rows -= rows.mean(axis=0)
            gram = (rows @ rows.T).astype(float)
            gram[np.diag_indices_from(gram)] += 1e-4 * gram.diagonal().mean()
            with atomic_write(path) as file:
                np.save(file, np.linalg.cholesky(gram).astype(np.float32))
        return np.load(path)

    def joined(self, *names: str) -> np.ndarray:
        return np.hstack([self.c2(alone(name)) * PATHWAYS[name].gain for name in names])

    def score(self, rows: np.ndarray, among: np.ndarray | slice = slice(None)) -> float:
        return fit_readout(rows[among], self.labels[among], standardize=False).validation


def pathways(images: Validation) -> Rows:
    for count in (1, len(PATHWAYS) - 1, len(PATHWAYS)):
        for names in combinations(PATHWAYS, count):
            yield " + ".join(names), images.score(images.joined(*names))


def first_order(circuit: Circuit) -> Circuit:
    wiring = Wiring(circuit.name, circuit)
    wiring.add("counts", "sqrt(x)", x=excite("shape_gate", PATHWAYS["shape"].regions))
    return wiring.circuit()


def uncompressed(circuit: Circuit) -> Circuit:
    return circuit.with_population("shape_pooled", formula="x")


def unnormalized(circuit: Circuit) -> Circuit:
    """Only the pool over the whole image is left."""
    return circuit.cut("shape_norm->shape_normalized")


def mechanisms(images: Validation) -> Rows:
    """Each is taken out of the shape pathway alone."""
    intact = alone("shape")
    variants = {
        "intact": (intact,),
        "no second order: C2 pools the gates": (intact, first_order),
        "no colour": (alone("shape", multipath(colour=False)),),
        "no square root in C2": (intact, uncompressed),
        "no normalization of each prototype in C2": (intact, unnormalized),
        "no mirror pooling": (alone("shape", mirroring=0),),
        "no inhibition in S1": (intact.cut("contour_drive->contour_s1.x#2"),),
        "no whitening": (alone("shape", whitening=0),),
        "one region": (alone("shape", regions=SoftGrid(1)),),
        "no inhibition in S2": (alone("shape", inhibition=0),),
    }
    for label, variant in variants.items():
        yield label, images.score(images.c2(*variant))


def saliency(images: Validation) -> Rows:
    """The C2 of ec-llr as a fifth pathway, with a share of the variance.

    Its scales and prototypes depend on labels, so it learns from 5 images a class, and every row is
    scored on the other 25.
    """
    spent = np.arange(len(images.labels)) % 30 < 5
    few = [images.images[i] for i in np.flatnonzero(spent)]
    top_down = extract(fit(get_circuit("ec-llr"), few, images.labels[spent]), images.images)
    top_down = (top_down - top_down.mean(axis=0)) / top_down.std(axis=0)
    rest = images.joined(*PATHWAYS)
    top_down *= np.linalg.norm(rest) / np.linalg.norm(top_down)
    for share in (0, 0.05, 0.15, 1):
        rows = np.hstack([rest * (1 - share) ** 0.5, top_down * share**0.5])
        yield f"share {share}", images.score(rows, ~spent)


TABLES = {table.__name__: table for table in (pathways, saliency, mechanisms)}


@click.command(help=__doc__)
@click.argument("data")
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
def main(data: str, tables: tuple[str, ...]) -> None:
    images = Validation(data)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {"version": 1}
    for table in tables or TABLES:
        results[table] = {}
        for label, score in TABLES[table](images):
            click.echo(f"{table:<12}{label:<44}{score:5.1f}")
            results[table][label] = round(score, 2)
            with atomic_write(RESULTS) as file:
                file.write(json.dumps(results, indent=1).encode() + b"\n")


if __name__ == "__main__":
    main()
