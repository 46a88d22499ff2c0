"""The published accuracies of multipath, by the article's protocol.

    python benchmarks/multipath_accuracy.py CALTECH101 [ROW ...]

Finished splits are kept in the cache, so a stopped run goes on.
"""

import json
from pathlib import Path

import click

from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.protocol import benchmark
from v1circuits.models.multipath import multipath
from v1circuits.runtime.files import atomic_write

RESULTS = Path(__file__).parents[1] / "figures" / "multipath_accuracy.json"
#: The model, the training images a class, and whether the data are the digits.
ROWS = {
    "30": ("multipath", 30, False),
    "digits": ("multipath", 30, True),
    "digits-ec-llr": ("ec-llr", 30, True),
    "15": ("multipath", 15, False),
    "grey": (multipath(colour=False), 30, False),
}


def digits() -> Dataset:
    """The 8x8 handwritten digits of Alpaydin & Kaynak, as scikit-learn ships them."""
    from sklearn.datasets import load_digits

    shipped = load_digits()
    return Dataset("digits", tuple("0123456789"), list(shipped.images / 16), shipped.target)


@click.command(help=__doc__)
@click.argument("data")
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--runs", default=5, show_default=True)
def main(data: str, rows: tuple[str, ...], runs: int) -> None:
    for row in rows or ROWS:
        model, n_train, on_digits = ROWS[row]
        source = digits() if on_digits else load_dataset(data)
        record = benchmark(model, source, n_train=n_train, runs=runs).as_dict()
        click.echo(f"{row:<16}{record['accuracy']:5.1f}  {[round(x, 1) for x in record['runs']]}")
        results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {"version": 1}
        kept = "model", "accuracy", "deviation", "runs", "n_classes", "data", "versions"
        results[row] = {"wiring": record["settings"]["wiring"], **{k: record[k] for k in kept}}
        with atomic_write(RESULTS) as file:
            file.write(json.dumps(results, indent=1).encode() + b"\n")


if __name__ == "__main__":
    main()
