"""Choose the readout's penalty, by the scores of rows that a fit did not see."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from v1circuits.learning.design import Design

# Penalties on |w|², for rows scaled to a mean square length of 1. The SVM's C is the inverse.
STRENGTHS = 10 ** np.arange(-3, 3.1, 0.5)
_FIRST_TRY = 0.3  # Within a step of the best for the article's networks on Caltech101
MAX_HELD_OUT = 5_000  # An accuracy is then good to under a point.


class HeldOut(NamedTuple):
    """The scores of training rows, each from a fit that saw nothing of its group.

    Attributes
    ----------
    rows : ndarray, shape (row,)
        Their numbers among the training rows, rising. Of a large set, they are a sample.
    codes : ndarray, shape (row,)
        Each one's class, as its place in the readout's ``classes``.
    scores : ndarray, shape (row, class)
        In the units of `Readout.scores`.
    """

    rows: np.ndarray
    codes: np.ndarray
    scores: np.ndarray


@dataclass
class Trial:
    strength: float
    accuracy: float
    error: float
    solution: Any
    gains: np.ndarray
    held_out: HeldOut


#: One function tries a strength, and the other turns a trial's solution into weights and biases.
Solver = tuple[Callable[[float], Trial], Callable[[Any], tuple[np.ndarray, np.ndarray]]]


def held_sample(keys: np.ndarray) -> np.ndarray:
    """Give the rows of a sample of whole groups, which is enough to rank the strengths."""
    lots = np.random.default_rng(0).random(keys.max() + 1)
    held = np.flatnonzero(lots[keys] * len(keys) < MAX_HELD_OUT)
    return held if len(held) else np.flatnonzero(keys == lots.argmin())


def judge(design: Design, strength: float, rows: Any, held_out: np.ndarray, solution: Any) -> Trial:
    """Level the scores of some held-out `rows`, and count how many are right."""
    share, codes = design.share[rows], design.codes[rows]
    gains = np.ones(len(design.bias))
    if design.level:
        gains = np.maximum(held_out.std(axis=0), 1e-12) ** -0.5
        gains /= gains.mean()
    scores = (held_out - design.bias) * gains + design.bias
    error = share @ ((held_out - design.signs[rows]) ** 2).sum(axis=1)
    right = scores.argmax(axis=1) == codes
    accuracy = round(float(np.average(right, weights=1 / np.bincount(codes)[codes])), 9)
    kept = HeldOut(np.arange(len(design.codes))[rows], codes, scores.astype(np.float32))
    return Trial(strength, accuracy, error, solution, gains, kept)


def search(attempt: Callable[[float], Trial], grid: np.ndarray, exhaustive: bool) -> Trial:
    """Walk along the grid while held-out accuracy rises. Squared error breaks ties."""
    start = int(np.abs(grid - _FIRST_TRY).argmin())
    best = attempt(float(grid[start]))
    for onward in (grid[start + 1 :], grid[:start][::-1]):
        for strength in onward:
            try:
                trial = attempt(float(strength))
            except np.linalg.LinAlgError:  # The penalty is lost in rounding, or too slow.
                break
            if (trial.accuracy, -trial.error) > (best.accuracy, -best.error):
                best = trial
            elif not exhaustive:
                break
        if best.strength != grid[start] and not exhaustive:
            break
    return best
