"""Train on CIFAR-10 (Krizhevsky 2009) with the defaults, and measure what that takes.

    python benchmarks/cifar10.py CIFAR [--images N]... [--no-test] [--keep DIR]

CIFAR has the folders train/ and test/, each with a subfolder a class. Each --images is a random
sample of the training images, and by default there is one run on them all. A run is the command
`v1circuits train`, in a process and a cache of its own. Disk is the most that its cache held.
"""

import csv
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
from measure import COMMAND, row, run, table

import v1circuits as vc
from v1circuits.runtime.files import cache_dir


def listed(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    files = np.array(vc.find_images(folder.absolute()))
    return files, np.array([file.parent.name for file in files])


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def size_of(folder: Path) -> int:
    with suppress(OSError):  # A file may go while it is counted.
        return sum(file.stat().st_size for file in folder.rglob("*"))
    return 0


def train(data: Path, model: Path, cache: Path) -> tuple[float, ...]:
    """Minutes on the clock and of CPU, and gigabytes of memory and of disk."""
    once = ("--folds", 0) if data.is_file() else ()  # A small sample would be cross-validated.
    command = COMMAND, "train", data, "-o", model, "--overwrite", *once
    start, disk = cpu_seconds(), 0
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(run, *command, V1CIRCUITS_CACHE=cache)
        while wait([job], timeout=2).not_done:
            disk = max(disk, size_of(cache))
    done = job.result()
    return done.seconds / 60, (cpu_seconds() - start) / 60, done.gigabytes, disk / 1e9


def sample(folder: Path, count: int, path: Path) -> Path:
    """Write a table of so many images. Files are named by subclass, so the first would not do."""
    files, labels = listed(folder)
    chosen = np.random.default_rng(0).permutation(len(files))[:count]
    with open(path, "w", newline="") as file:
        rows = zip(files[chosen], labels[chosen], strict=True)
        csv.writer(file).writerows([("file", "label"), *rows])
    return path


@click.command(help=__doc__)
@click.argument("cifar", type=Path)
@click.option("--images", "counts", type=int, multiple=True, help="Train on so many.")
@click.option("--test/--no-test", default=True, help="Score the test images.")
@click.option("--keep", type=Path, help="Keep the models in this folder.")
def main(cifar: Path, counts: tuple[int, ...], test: bool, keep: Path | None) -> None:
    table(
        *("Images", "Minutes", "CPU minutes", "Memory, GB", "Disk, GB"),
        *("Strength", "Held out, %", "Test, %", "Test, minutes"),
    )
    for count in counts or [None]:
        with tempfile.TemporaryDirectory(dir=cache_dir()) as name:
            scratch, data = Path(name), cifar / "train"
            data = sample(data, count, scratch / "sample.csv") if count else data
            path = (keep or scratch) / f"cifar10-{count or 'all'}.npz"
            costs = [f"{cost:.1f}" for cost in train(data, path, scratch / "cache")]
            model = vc.load_model(path)
        tested = ["", ""]
        if test:
            (files, labels), start = listed(cifar / "test"), time.perf_counter()
            accuracy = 100 * np.mean(model.predict(files) == labels)
            tested = [f"{accuracy:.2f}", f"{(time.perf_counter() - start) / 60:.1f}"]
        images, readout = sum(model.provenance["images"].values()), model.readout
        row(f"{images:,}", *costs, f"{readout.strength:.2g}", f"{readout.validation:.1f}", *tested)


if __name__ == "__main__":
    main()
