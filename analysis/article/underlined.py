"""Section 3.2: learn the underline from one pair of Xs, and find it under noisy Ys."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from v1circuits.analysis.article.characters import INK, NOISE, PAPER, SIZE, character
from v1circuits.analysis.article.items import Options
from v1circuits.analysis.reporting.tables import markdown_table
from v1circuits.backends.fast import Program
from v1circuits.geometry import Prototypes
from v1circuits.learning import configure, fit
from v1circuits.learning.readout import fit_readout
from v1circuits.models.catalogue import get_circuit
from v1circuits.spec.circuit import Circuit

#: Each model's name in the article, and the article's accuracy.
NETWORKS = {"ec-llr": ("HMAX + EC", 90), "rfd": ("HMAX + RFD", 55), "hmax": ("HMAX", 50)}
TARGET, NULL = "underlined", "plain"
PROTOTYPES, SEEDS, VARIATION_SEEDS = 100, 50, 20
#: Whether each of the 20 test images is underlined.
TRUTH = np.arange(20) % 2 == 0


class Condition(NamedTuple):
    """`fixed_width` gives each RBF Mutch & Lowe's sigma, and not one that is learned."""

    noise: float = NOISE
    jitter: int = 0
    c2: str = "limited"
    fixed_width: bool = False


MAIN = Condition()
VARIATIONS = {
    "Global C2": Condition(c2="global"),
    "Noise 0.05": Condition(noise=0.05),
    "Noise 0.2": Condition(noise=0.2),
    "Noise 0.4": Condition(noise=0.4),
    "Each image moved by up to 7 pixels": Condition(jitter=7),
    "RBF width fixed at σ = 1": Condition(fixed_width=True),
    "RBF width fixed at σ = 1, global C2": Condition(c2="global", fixed_width=True),
}


class Trial(NamedTuple):
    """One trained network. `train` is the underlined X and the plain one, and `test` the Ys.

    `features` are the test images' C2 rates, and a score above 0 says "underlined".
    """

    circuit: Circuit
    train: list[np.ndarray]
    test: list[np.ndarray]
    features: np.ndarray
    scores: np.ndarray

    @property
    def accuracy(self) -> float:
        return 100 * float(np.mean((self.scores > 0) == TRUTH))

    @property
    def separation(self) -> float:
        """The area under the ROC curve in percent, which no misplaced threshold can lower."""
        return 50 + 50 * float(np.sign(self.scores[TRUTH, None] - self.scores[~TRUTH]).mean())


def prototypes_of(circuit: Circuit) -> Prototypes:
    return next(p.geometry for p in circuit.projections if isinstance(p.geometry, Prototypes))


def run_trial(model: str, seed: int | Sequence[int] = 0, condition: Condition = MAIN) -> Trial:
    """Train and test one model. With one seed, every model sees the same images."""
    rng = np.random.default_rng(seed)
    train, test = (
        [character(letter, bar, rng, condition.noise, condition.jitter) for bar in bars]
        for letter, bars in (("X", (True, False)), ("Y", TRUTH))
    )
    circuit = configure(get_circuit(model), PROTOTYPES, condition.c2)
    circuit = fit(circuit, train, [TARGET, NULL], seed=rng, n_jobs=1)
    if condition.fixed_width:
        circuit = circuit.with_parameters("s2", sigma=prototypes_of(circuit).sizes / 4)
    program = Program(circuit)
    rows = np.array([program.features(image) for image in (*train, *test)])
    # With one image a class, ridge at any strength and the SVM both bisect the two.
    readout = fit_readout(rows[:2], [True, False], strength=1.0)
    return Trial(circuit, train, test, rows[2:], readout.scores(rows[2:])[:, 1])


def measure(
    condition: Condition = MAIN, seeds: int = SEEDS, seed: int = 0
) -> dict[str, np.ndarray]:
    """Each model's accuracies and then its separations, on (2, seed)."""
    results = {}
    for model in NETWORKS:
        trials = (run_trial(model, (seed, k), condition) for k in range(seeds))
        results[model] = np.array([(t.accuracy, t.separation) for t in trials]).T
    return results


def report(options: Options, seeds: int = SEEDS) -> str:
    """The experiment and its variations, as Markdown."""
    from tqdm import tqdm

    main, *others = (
        measure(condition, seeds if condition == MAIN else VARIATION_SEEDS, options.seed)
        for condition in tqdm(
            (MAIN, *VARIATIONS.values()), "Conditions", disable=not options.progress
        )
    )

    def spread(values: np.ndarray) -> str:
        return f"{values.mean():.1f} ± {values.std(ddof=1):.1f}"

    def lead(model: str) -> str:
        gaps = main["ec-llr"][0] - main[model][0]
        return f"{gaps.mean():+.1f} ± {gaps.std(ddof=1) / seeds**0.5:.1f}"

    results = markdown_table(
        ["Network", "Accuracy", "Worst seed", "ROC area", "EC's lead", "The article's accuracy"],
        (
            [
                name,
                spread(main[model][0]),
                f"{main[model][0].min():.0f}",
                f"{main[model][1].mean():.1f}",
                "" if model == "ec-llr" else lead(model),
                str(quoted),
            ]
            for model, (name, quoted) in NETWORKS.items()
        ),
    )
    variations = markdown_table(
        ["Change", *(name for name, _ in NETWORKS.values())],
        (
            [label, *(f"{spread(accuracy)} ({area.mean():.0f})" for accuracy, area in own.values())]
            for label, own in zip(VARIATIONS, others, strict=True)
        ),
    )
    return f"""\
# Section 3.2: underlined characters

Each network learns {PROTOTYPES} prototypes, with limited C2, from one underlined X and one plain X.
It is tested on {len(TRUTH)} Ys, half of them underlined. Images are {SIZE} pixels square, with ink
at {INK} on paper at {PAPER}, and all have Gaussian noise of standard deviation {NOISE}.

Figures are percentages: the mean ± standard deviation over {seeds} seeds, which draw the noise and
the prototypes. EC's lead is paired by seed, ± its standard error. Where the ROC area is high and
the accuracy low, the network tells the Ys apart but the Xs gave it the wrong threshold.

{results}
## Variations

Accuracy over the first {VARIATION_SEEDS} seeds, with the ROC area in brackets.

{variations}
Made by `v1circuits reproduce underlined --seed {options.seed}`.
"""
