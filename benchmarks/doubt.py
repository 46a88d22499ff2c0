"""How well probabilities are calibrated, and what "none of these" refuses.

    python benchmarks/doubt.py CALTECH101 [--model NAME] [--trained FILE] [--figure FILE]

It trains on the protocol's first split. A --trained FILE that exists is used instead, and one that
does not is written. Then it trains on a few classes at a time, and shows them the others.
"""

from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.metrics import roc_auc_score

import v1circuits as vc
from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.plots.style import BLUE, COLUMN, GREY, journal, new_figure, save_figure
from v1circuits.analysis.reporting.tables import markdown_table
from v1circuits.learning.calibration import calibrate, class_shares
from v1circuits.recognition.classifier import Classifier
from v1circuits.recognition.doubt import Doubt, required

BINS, EACH, OTHERS = 15, 20, 100
#: Classes, training images a class, and how many such sets are drawn
FEW = (2, 5, 4), (2, 30, 3), (10, 30, 1)


def nothings() -> dict[str, list[np.ndarray]]:
    """Drawn otherwise than those that training uses, and at other sizes."""
    rng = np.random.default_rng(1)
    y, x = np.mgrid[:180, :240]
    frequency = np.hypot(np.fft.fftfreq(180)[:, None], np.fft.fftfreq(240)).clip(1 / 240)

    def pink() -> np.ndarray:
        noise = np.fft.ifft2(np.exp(2j * np.pi * rng.random(y.shape)) / frequency).real
        return (0.5 + rng.uniform(0.05, 0.25) * (noise - noise.mean()) / noise.std()).clip(0, 1)

    def grating(period: float) -> np.ndarray:
        angle, phase = rng.uniform(0, 2 * np.pi, 2)
        along = x * np.cos(angle) + y * np.sin(angle)
        return 0.5 + rng.uniform(0.05, 0.5) * np.sin(2 * np.pi * along / period + phase)

    sides = np.geomspace(48, 400, EACH).astype(int)
    return {
        "Blanks": [np.full(y.shape, grey) for grey in np.linspace(0, 1, EACH)],
        "White noise": [rng.random((n, n, 3) if k % 2 else (n, n)) for k, n in enumerate(sides)],
        "Pink noise": [pink() for _ in range(EACH)],
        "Gratings": [grating(period) for period in np.geomspace(4, 100, EACH)],
    }


def binned(sure: np.ndarray, right: np.ndarray, weights: Any = 1.0) -> np.ndarray:
    """Each bin's count, summed confidence and number right."""
    bins = np.minimum((sure * BINS).astype(int), BINS - 1)
    return np.array(
        [np.bincount(bins, weights * v, BINS) for v in (np.ones(len(sure)), sure, right)]
    )


def calibration_error(sure: np.ndarray, right: np.ndarray, weights: Any = 1.0) -> float:
    counts, confidence, correct = binned(sure, right, weights)
    return float(np.abs(confidence - correct).sum() / counts.sum())


@journal()
def draw(sure: np.ndarray, right: np.ndarray, name: str, path: Path) -> None:
    from scipy.stats import beta

    counts, confidence, correct = (row[binned(sure, right)[0] >= 10] for row in binned(sure, right))
    x, y = confidence / counts, correct / counts
    low, high = beta.ppf([[0.025], [0.975]], correct + 0.5, counts - correct + 0.5)
    figure, (ax, below) = new_figure(2, 1, (COLUMN, 4.2), sharex=True, height_ratios=[3, 1])
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=0.8, label="Perfect calibration")
    bars = np.maximum([y - low, high - y], 0)
    ax.errorbar(x, y, bars, fmt="o", color=BLUE, label=f"{name}, with 95% intervals")
    title = f"{len(sure):,} test images: expected error {calibration_error(sure, right):.3f}"
    ax.set(ylabel="Share that is right", xlim=(0, 1), ylim=(0, 1.02), title=title)
    ax.legend(loc="upper left")
    below.hist(sure, np.linspace(0, 1, BINS + 1), color=GREY, rwidth=0.9)
    below.set(xlabel="Probability of the best class", ylabel="Images")
    save_figure(figure, path)


def tested(model: Classifier, data: Dataset, test: np.ndarray) -> dict[str, np.ndarray]:
    """What it says of each test image, and of each image that shows nothing."""
    doubt = required(model.doubt)
    images, labels = data.take(test)
    found = answers(doubt, readings := model.readings(images))
    scores = readings[:, : len(model.classes)]
    found["right"] = model.classes[scores.argmax(axis=1)] == np.array(data.classes)[labels]
    found["share"] = class_shares(np.asarray(labels))
    found["validation"] = np.array([model.readout.validation / 100])
    if (held := model.readout.held_out) is not None:
        plain = calibrate(held.scores, held.codes, len(held.codes))
        found["plain"] = plain.probabilities(scores).max(axis=1)
    for kind, shown in nothings().items():
        found |= {f"{kind} {k}": v for k, v in answers(doubt, model.readings(shown)).items()}
    return found


def answers(doubt: Doubt, readings: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "sure": doubt.probabilities(readings).max(axis=1),
        "typical": doubt.typicality(readings),
    }


def among_few(name: str, data: Dataset, n_classes: int, count: int, turn: int) -> dict:
    """Train on some classes of the first split, and also show it other classes' test images."""
    rng, labels = np.random.default_rng([n_classes, count, turn]), np.asarray(data.labels)
    seen, test = data.split(30, 50, 0, 0)
    objects = [k for k, label in enumerate(data.classes) if label != "BACKGROUND_Google"]
    chosen = rng.choice(objects, n_classes, replace=False)
    images, codes = data.take(np.concatenate([seen[labels[seen] == k][:count] for k in chosen]))
    model = vc.train(images, np.array(data.classes)[codes], name)
    own = np.isin(labels[test], chosen)
    others = data.take(rng.choice(test[~own], OTHERS, replace=False))[0]
    found = tested(model, data, test[own])
    for key, value in answers(required(model.doubt), model.readings(others)).items():
        found[f"Other classes {key}"] = value
    typical = np.r_[found["typical"], found["Other classes typical"]]
    found["auroc"] = np.array([roc_auc_score(np.arange(len(typical)) < own.sum(), typical)])
    return found


def column(found: dict[str, np.ndarray]) -> dict[str, str]:
    sure, right, refused = found["sure"], found["right"], found["typical"] < 0.02
    balanced = calibration_error(sure, right, found["share"])
    cells = {
        "Test images": f"{len(sure):,}",
        "The readout's own held-out accuracy": f"{found['validation'].mean():.1%}",
        "Right, with no refusals": f"{right.mean():.1%}",
        "Mean probability of the best class": f"{sure.mean():.1%}",
        "Expected calibration error": f"{calibration_error(sure, right):.3f}",
        "The same, with classes weighing alike": f"{balanced:.3f}",
        "Refused, at the default of 2%": f"{refused.mean():.1%}",
        "Refused, at 10%": f"{np.mean(found['typical'] < 0.1):.1%}",
    }
    if "plain" in found:
        plain = found["plain"]
        cells["By the readout's own held-out scores: mean probability, and error"] = (
            f"{plain.mean():.1%}, {calibration_error(plain, right):.3f}"
        )
    for kind in [*nothings(), "Other classes"]:
        if f"{kind} sure" in found:
            share, mean = np.mean(found[f"{kind} typical"] < 0.02), found[f"{kind} sure"].mean()
            cells[f"{kind}: refused, and mean probability"] = f"{share:.0%}, {mean:.2f}"
    if "auroc" in found:
        cells["Other classes: refused at 10%"] = (
            f"{np.mean(found['Other classes typical'] < 0.1):.0%}"
        )
        cells["Other classes: AUROC"] = f"{found['auroc'].mean():.2f}"
    return cells


@click.command(help=__doc__)
@click.argument("caltech")
@click.option("--model", "name", default="multipath", show_default=True)
@click.option("--trained", type=Path, metavar="FILE")
@click.option("--figure", type=Path, metavar="FILE", help="Draw the reliability diagram.")
@click.option("--only", type=click.Choice(["all", "few"]), help="All 102 classes, or a few.")
def main(caltech: str, name: str, trained: Path | None, figure: Path | None, only: str) -> None:
    data, columns = load_dataset(caltech), {}
    if only != "few":
        seen, test = data.split(30, 50, 0, 0)
        if trained and trained.exists():
            model = vc.load_model(trained)
        else:
            images, labels = data.take(seen)
            model = vc.train(images, np.array(data.classes)[labels], name, seed=[0, 0, 1])
            if trained:
                model.save(trained)
        found = tested(model, data, test)
        columns[f"{len(data.classes)} × 30"] = column(found)
        if figure:
            draw(found["sure"], found["right"], model.provenance["model"], figure)
    for n_classes, count, turns in FEW * (only != "all"):
        draws = [among_few(name, data, n_classes, count, turn) for turn in range(turns)]
        pooled = {key: np.concatenate([own[key] for own in draws]) for key in draws[0]}
        columns[f"{n_classes} × {count}"] = column(pooled)
    names = dict.fromkeys(row for own in reversed(columns.values()) for row in own)
    rows = [[row, *(own.get(row, "") for own in columns.values())] for row in names]
    click.echo(markdown_table(["Classes × training images", *columns], rows))


if __name__ == "__main__":
    main()
