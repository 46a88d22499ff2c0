"""The published accuracies of multipath, on Caltech101, 15 Scenes and digits.

    python benchmarks/multipath_accuracy.py CALTECH101 [ROW ...] [--scenes SCENES]

SCENES has the folders train/ and test/ of 15 Scenes (Lazebnik et al. 2006), each with a subfolder a
class. Given with no ROW, it is scored alone. The rows follow the article's protocol.
Finished splits are kept in the cache, so a stopped run goes on.
"""

import json
from pathlib import Path

import click
import numpy as np

import v1circuits as vc
from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.protocol import benchmark
from v1circuits.models.multipath import multipath
from v1circuits.runtime.files import atomic_write, file_digest

RESULTS = Path(__file__).parents[1] / "figures" / "multipath_accuracy.json"
#: The model, the training images a class, and whether the data are the digits.
ROWS = {
    "30": ("multipath", 30, False),
    "digits": ("multipath", 30, True),
    "digits-ec-llr": ("ec-llr", 30, True),
    "15": ("multipath", 15, False),
}


def digits() -> Dataset:
    """The 8x8 handwritten digits of Alpaydin & Kaynak, as scikit-learn ships them."""
    from sklearn.datasets import load_digits

    shipped = load_digits()
    return Dataset("digits", tuple("0123456789"), list(shipped.images / 16), shipped.target)


def on_scenes(folder: Path) -> dict[str, object]:
    """Train on one folder and test on the other. A few pictures stand in both."""
    seen, unseen = load_dataset(folder / "train"), load_dataset(folder / "test")
    model = vc.train(seen.images, np.take(seen.classes, seen.labels), calibrate=False)
    right = model.predict(unseen.images) == np.take(unseen.classes, unseen.labels)
    learned = set(map(file_digest, seen.images))
    new = np.array([file_digest(file) not in learned for file in unseen.images])

    def per_class(among: np.ndarray | bool) -> float:
        classes = np.unique(unseen.labels)
        return 100 * float(np.mean([right[among & (unseen.labels == k)].mean() for k in classes]))

    return {
        "wiring": multipath().fingerprint(),
        "accuracy": per_class(new),
        "with_repeated": per_class(True),
        "images": {"train": len(seen.images), "test": int(new.sum()), "repeated": int(sum(~new))},
    }


def keep(row: str, record: dict[str, object]) -> None:
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {"version": 1}
    with atomic_write(RESULTS) as file:
        file.write(json.dumps(results | {row: record}, indent=1).encode() + b"\n")


@click.command(help=__doc__)
@click.argument("data")
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--runs", default=5, show_default=True)
@click.option("--scenes", type=Path, help="Score 15 Scenes, from this folder.")
def main(data: str, rows: tuple[str, ...], runs: int, scenes: Path | None) -> None:
    if scenes:
        keep("scenes", record := on_scenes(scenes))
        click.echo(f"{'scenes':<16}{record['accuracy']:5.1f}  {record['images']}")
    for row in rows or ([] if scenes else ROWS):
        model, n_train, on_digits = ROWS[row]
        source = digits() if on_digits else load_dataset(data)
        record = benchmark(model, source, n_train=n_train, runs=runs).as_dict()
        click.echo(f"{row:<16}{record['accuracy']:5.1f}  {[round(x, 1) for x in record['runs']]}")
        kept = "model", "accuracy", "deviation", "runs", "n_classes", "data", "versions"
        keep(row, {"wiring": record["settings"]["wiring"], **{k: record[k] for k in kept}})


if __name__ == "__main__":
    main()
