"""The figures of docs/tolerance.md, on ten classes of Caltech101.

    python benchmarks/tolerance.py CALTECH101 [PART ...] [--model NAME] [--runs N]

curves   The model's curves, with its lesion if it attends. Writes figures/tolerance_NAME.*
named    The same for the six named conditions alone, and writes nothing
noise    The article's networks in noise, with and without their noise floor
four     How often top-down saliency finds a learned object among four
"""

import json
from pathlib import Path

import click
import numpy as np
from measure import row, table

import v1circuits as vc
from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.plots.style import save_figure
from v1circuits.analysis.plots.tolerance import tolerance_figure
from v1circuits.analysis.tolerance import (
    CONDITIONS,
    Condition,
    Estimate,
    display,
    display_of_four,
    intervals,
    tolerance,
)
from v1circuits.analysis.tolerance.displays import DISC
from v1circuits.learning.noise_floor import without_noise_floor
from v1circuits.runtime.files import atomic_write

FIGURES = Path(__file__).parents[1] / "figures"
#: Drawn by ``default_rng(0).choice`` before any score was seen, from the 66 sorted names of the
#: classes with 50 images or more, less BACKGROUND_Google and Faces_easy.
CLASSES = (
    *("Leopards", "Motorbikes", "airplanes", "car_side", "crab"),
    *("crocodile", "ferry", "helicopter", "pizza", "scorpion"),
)
#: The first half of BACKGROUND_Google, less those with a boat, car or aircraft (model-labelled).
CLUTTER = sorted(set(range(1, 235)) - {5, 58, 77, 95, 97, 104, 107, 128, 137, 182, 192, 217})
NOISE = {"Clean": 0, "One grey level": 1 / 255, "0.02": 0.02, "0.05": 0.05}


def bracketed(estimate: Estimate) -> str:
    return f"{estimate.value:.1f} ({estimate.low:.0f}–{estimate.high:.0f})"


def curves(data: Dataset, model: str, runs: int, whole: bool = True) -> None:
    wanted = {f"BACKGROUND_Google/image_{number:04}.jpg" for number in CLUTTER}
    result = tolerance(
        model,
        data,
        classes=CLASSES,
        clutter=[path for path in data.images if "/".join(path.parts[-2:]) in wanted],
        conditions=None if whole else CONDITIONS,
        lesions=vc.get_circuit(model).attends,
        runs=runs,
    )
    table(model, *(cell for variant in result.answers for cell in (variant, "Kept")))
    for name in CONDITIONS:
        measures = (f(name, v) for v in result.answers for f in (result.accuracy, result.kept))
        row(name, *map(bracketed, measures))
    if whole:
        with atomic_write(FIGURES / f"tolerance_{result.model}.json") as file:
            file.write(json.dumps(result.as_dict()).encode() + b"\n")
        save_figure(tolerance_figure(result), FIGURES / f"tolerance_{result.model}.png")


def named(data: Dataset, model: str, runs: int) -> None:
    curves(data, model, runs, whole=False)


def noise(data: Dataset, model: str, runs: int) -> None:
    shown = [Condition(noise=level) for level in NOISE.values()]
    table("Network", "Noise floor", *NOISE)
    for name in "ec-llr", "enll", "hmax":
        circuit = vc.get_circuit(name)
        for label, own in {"Yes": circuit, "No": without_noise_floor(circuit)}.items():
            result = tolerance(own, data, classes=CLASSES, conditions=shown, runs=runs)
            row(f"`{name}`", label, *(f"{result.accuracy(c).value:.1f}" for c in shown))


def four(data: Dataset, model: str, runs: int) -> None:
    """Each display is searched for each of its objects, so a map that ignores the label has 25%."""
    chosen = np.flatnonzero(np.isin(np.array(data.classes)[data.labels], CLASSES))
    images, labels = data.take(chosen)
    data = Dataset(data.name, CLASSES, images, np.unique(labels, return_inverse=True)[1])
    names, found, tested = np.array(CLASSES), [], []
    for run in range(runs):
        seen, unseen = data.split(30, 20, run=run)
        images, labels = data.take(seen)
        classifier = vc.train(list(map(display, images)), names[labels], model, seed=[0, run, 1])
        rng = np.random.default_rng([0, run, 3])
        # Two turns through the shuffled classes fill five displays, with no class twice in one.
        for turns in unseen.reshape(10, 10, 2).transpose(1, 2, 0):
            for members in rng.permuted(turns[:, rng.permutation(10)].reshape(5, 4), axis=1):
                images, labels = data.take(members)
                shown = display_of_four(images)
                for quarter, name in enumerate(names[labels]):
                    saliency = classifier.saliency(shown, name)
                    peak = np.add(np.unravel_index(saliency.argmax(), saliency.shape), 0.5)
                    centre = DISC * (np.array(divmod(quarter, 2)) + 0.5)
                    found.append(np.hypot(*(2 * DISC * peak / saliency.shape - centre)) <= DISC / 2)
                tested += members.tolist()
    count = len(tested) ** 2 / np.sum(np.bincount(tested) ** 2)
    share = intervals.accuracy(np.array(found), np.ones(len(found)), count)
    print(f"\n{model}: the peak is on the object asked for in {bracketed(share)}% of {len(found)}")


PARTS = {part.__name__: part for part in (curves, named, noise, four)}


@click.command(help="\b\n" + __doc__.replace("\n\n", "\n\n\b\n"))
@click.argument("data")
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--model", default="multipath", show_default=True)
@click.option("--runs", default=1, show_default=True)
def main(data: str, parts: tuple[str, ...], model: str, runs: int) -> None:
    caltech = load_dataset(data)
    for part in parts or ("curves", "noise", "four"):
        PARTS[part](caltech, model, runs)


if __name__ == "__main__":
    main()
