"""The animal task of Serre, Oliva & Poggio (2007): accuracy, and agreement with people's errors.

    python benchmarks/animals.py DATABASE [MODEL ...]

DATABASE holds serre07_targets, serre07_distractors and AnimalnessIndex.csv. It prints the tables
of docs/animals.md.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from scipy.special import ndtri

import v1circuits as vc
from v1circuits.analysis.reporting.tables import markdown_table
from v1circuits.imaging.images import load_image
from v1circuits.learning.groups import deal
from v1circuits.learning.labels import NoClasses
from v1circuits.learning.readout import fit_readout

MODELS = "multipath", "ec-llr", "serre2007@1"
#: By the first letter of a file's name
DISTANCES = {"H": "Head", "B": "Close", "M": "Medium", "F": "Far"}
#: The paper's correlations of its model with people, which show that the index is read rightly.
PUBLISHED = {"H": 0.71, "B": 0.84, "M": 0.71, "F": 0.60}
OBSERVERS, HALVINGS, RESAMPLES = 24, 10, 2000


class Task:
    """The images in the index's order, in grey as people saw them."""

    def __init__(self, database: Path) -> None:
        with open(database / "AnimalnessIndex.csv", newline="") as file:
            names, people, model = zip(*csv.reader(file), strict=True)
        folders = database / "serre07_targets", database / "serre07_distractors"
        paths = [path for folder in folders for path in vc.find_images(folder)]
        if sorted(names) != sorted(path.name for path in paths):
            raise click.ClickException("the index and the two folders do not name the same images")
        by_name = {path.name: path for path in paths}
        self.animal = np.array([by_name[name].parent == folders[0] for name in names])
        self.distance = np.array([name[0] for name in names])
        self.people, self.serre = np.array([people, model], float) / 100
        for letter, published in PUBLISHED.items():
            here = self.distance == letter
            if abs(correlation(self.people[here], self.serre[here]) - published) > 0.005:
                raise click.ClickException("the index does not give the paper's correlations")
        self.images = [load_image(by_name[name]) for name in names]
        # A few photographs stand at two distances, under names that differ in their first letter.
        self.pictures = np.unique([name[1:] for name in names], return_inverse=True)[1]
        self.cells = np.unique(self.distance, return_inverse=True)[1] * 2 + self.animal

    def halves(self) -> Iterator[np.ndarray]:
        """Mark each run's training images. Each half is learned from, and then tested."""
        for turn in range(HALVINGS):
            lots = np.random.default_rng(turn).random(self.pictures.max() + 1)
            first = deal(self.pictures, self.cells, 2, lots) == 0
            yield from (first, ~first)


def animalness(model: str, task: Task) -> np.ndarray:
    """The share of its tests in which the model calls each image an animal."""
    circuit, images = vc.get_circuit(model), task.images
    try:
        rows = vc.HMAX(circuit).fit_transform(images)
    except NoClasses:  # It learns from labels, and so from each half anew.
        rows = None
    if rows is not None and not circuit.standardize:
        # The readout sees only dot products, which these few columns keep.
        rows -= rows.mean(axis=0)
        values, vectors = np.linalg.eigh((rows @ rows.T).astype(float))
        rows = (vectors * np.sqrt(values.clip(0))).astype(np.float32)
    said = np.zeros(len(images))
    for run, known in enumerate(task.halves()):
        labels, own = task.animal[known], rows
        if own is None:
            seen = [images[i] for i in np.flatnonzero(known)]
            own = vc.HMAX(circuit, random_state=run).fit(seen, labels).transform(images)
        settings = {"standardize": circuit.standardize, "groups": task.pictures[known]}
        readout = fit_readout(own[known], labels, circuit.readout, **settings)
        said[~known] += readout.predict(own[~known])
    return said / HALVINGS


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a, b)[0, 1])


def accuracy(said: np.ndarray, animal: np.ndarray) -> str:
    hits, alarms = said[animal].mean(), said[~animal].mean()
    return f"{50 * (hits + 1 - alarms):.1f} ({ndtri(hits) - ndtri(alarms):.2f})"


def agreement(task: Task, said: np.ndarray | None, chosen: np.ndarray) -> list[float]:
    """Correlations with people over all, targets and distractors, and error consistency.

    With None, it is the most that the noise of 24 observers allows, and one person with another.
    """
    people, animal = task.people[chosen], task.animal[chosen]
    parts = slice(None), animal, ~animal
    right = np.where(animal, people, 1 - people)
    if said is None:
        noise = people * (1 - people) / (OBSERVERS - 1)
        found = [np.sqrt(1 - noise[part].mean() / people[part].var()) for part in parts]
        other, both = right, 1 - 2 * OBSERVERS * noise.mean()
    else:
        found = [correlation(people[part], said[chosen][part]) for part in parts]
        other = np.where(animal, said[chosen], 1 - said[chosen])
        both = np.mean(right * other + (1 - right) * (1 - other))
    chance = right.mean() * other.mean() + (1 - right.mean()) * (1 - other.mean())
    return [*found, (both - chance) / (1 - chance)]


def intervals(draws: np.ndarray, sign: str = "") -> list[str]:
    """The first row is of the images as they are, and the others of resamples."""
    lows, highs = np.quantile(draws[1:], [0.025, 0.975], axis=0)
    figures = zip(draws[0], lows, highs, strict=True)
    return ["{:{s}.2f} ({:{s}.2f} to {:{s}.2f})".format(*own, s=sign) for own in figures]


@click.command(help=__doc__)
@click.argument("database", type=Path)
@click.argument("models", nargs=-1)
def main(database: Path, models: tuple[str, ...]) -> None:
    task = Task(database)
    answers = {"People": task.people, "Serre's model": task.serre}
    for model in models or MODELS:
        answers[f"`{model}`"] = animalness(model, task)

    parts = [task.distance == letter for letter in DISTANCES] + [slice(None)]
    rows = [[k, *(accuracy(v[p], task.animal[p]) for p in parts)] for k, v in answers.items()]
    click.echo(markdown_table(["", *DISTANCES.values(), "All"], rows))

    rng, cells = np.random.default_rng(0), [np.flatnonzero(task.cells == k) for k in range(8)]
    samples = [np.arange(len(task.cells))]
    samples += [np.concatenate([rng.choice(c, len(c)) for c in cells]) for _ in range(RESAMPLES)]
    draws = {
        name: np.array([agreement(task, said, chosen) for chosen in samples])
        for name, said in (answers | {"People": None}).items()
    }
    header = ["", "r, all images", "r, animals", "r, distractors", "Error consistency"]
    click.echo(markdown_table(header, [[name, *intervals(own)] for name, own in draws.items()]))
    gaps = [[k, *intervals(draws[k] - draws["Serre's model"], "+")] for k in list(draws)[2:]]
    click.echo(markdown_table(["Less Serre's model", *header[1:]], gaps))


if __name__ == "__main__":
    main()
