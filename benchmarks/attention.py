"""What attention costs, on Caltech101's first split and on displays of moved objects.

    python benchmarks/attention.py CALTECH101 [--trained FILE]

--trained is a model of that split, as benchmarks/doubt.py keeps it. Run it on a quiet machine.
"""

import time
from pathlib import Path

import click
import numpy as np
from measure import row, table

import v1circuits as vc
from v1circuits.analysis.datasets import load_dataset
from v1circuits.analysis.tolerance import CONDITIONS, display


def compare(name: str, model: vc.Classifier, images: list, labels: np.ndarray) -> None:
    cells = []
    for attend in (False, True):
        model.predict(images[:20], attend=attend)  # Loads the kernels.
        start = time.perf_counter()
        right = model.predict(images, attend=attend) == labels
        each = (time.perf_counter() - start) / len(images)
        accuracy = np.mean([right[labels == label].mean() for label in np.unique(labels)])
        cells += [f"{100 * accuracy:.1f}", f"{1e3 * each:.0f}"]
    row(name, *cells)


@click.command(help=__doc__)
@click.argument("caltech")
@click.option("--trained", type=click.Path(exists=True, path_type=Path))
def main(caltech: str, trained: Path | None) -> None:
    data = load_dataset(caltech)
    (seen, codes), (unseen, truth) = map(data.take, data.split())
    names = np.array(data.classes)
    model = vc.load_model(trained) if trained else vc.train(seen, names[codes], calibrate=False)
    table("Images", "Without: right, %", "ms an image", "With: right, %", "ms an image")
    compare("Caltech101, 102 classes", model, unseen, names[truth])

    # The dearest case: a search of every image, and most glimpses
    few, shown = np.flatnonzero(np.isin(codes, range(10, 20))), np.isin(truth, range(10, 20))
    model = vc.train([display(seen[i]) for i in few], codes[few], calibrate=False)
    moved = [display(unseen[i], CONDITIONS["moved in clutter"], i) for i in np.flatnonzero(shown)]
    compare("Ten classes, moved in clutter", model, moved, truth[shown])


if __name__ == "__main__":
    main()
