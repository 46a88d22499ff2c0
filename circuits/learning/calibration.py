"""From the classes' scores to their probabilities, by a map that is fitted to held-out scores."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

#: Where the slope may change, in units of the mean winning score. One slope for all scores, which
#: is a temperature, is too sure of high scores and too unsure of middling ones.
_KNOTS = (-np.inf, 0.5, 1.0, np.inf)
_SLOPES = (1e-3, 1e3)


class Calibration(NamedTuple):
    """A softmax of one rising function of each score, so that it keeps the classes' order.

    Attributes
    ----------
    unit : float
        How far the winning score stands above an image's mean score, on average.
    slopes : ndarray, shape (3,)
        The function's, below half of that unit, from there to one unit, and above.
    reserve : float
        The share that is spread evenly over the classes, since few images cannot prove certainty.
    """

    unit: float
    slopes: np.ndarray
    reserve: float

    def leads(self, scores: np.ndarray) -> np.ndarray:
        """Give how far each score stands above its image's mean, in units of `unit`."""
        return _centred(scores) / self.unit

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Give probabilities on (image, class), for classes that are equally likely beforehand."""
        leads = self.leads(scores)
        logits = sum(slope * part for slope, part in zip(self.slopes, _parts(leads), strict=True))
        return (1 - self.reserve) * np.exp(_log_softmax(logits)) + self.reserve / scores.shape[1]


def calibrate(scores: np.ndarray, codes: np.ndarray, n_groups: int) -> Calibration:
    """Fit the slopes by likelihood, with every class weighing the same.

    The held-out `scores` are on (image, class), and come from `n_groups` independent sources. With
    none, every class is about as likely as any other.
    """
    from scipy.optimize import minimize

    n, n_classes = scores.shape
    if not n:
        return Calibration(1.0, np.full(len(_KNOTS) - 1, _SLOPES[0]), 0.0)
    shares = class_shares(codes)
    unit = max(float(shares @ _centred(scores).max(axis=1)), 1e-6)
    parts = np.stack(_parts(_centred(scores) / unit)).astype(np.float32)
    # Laplace's rule: n successes leave a chance of 1 / (n + 2) that the next is a failure. Half of
    # it softens the targets, as Platt's do, and half is kept from scores beyond any that were seen.
    reserve = n_classes / (n_classes - 1) / (2 * n_groups + 4)
    targets = np.full(scores.shape, reserve / n_classes)
    targets[np.arange(n), codes] += 1 - reserve
    targets *= shares[:, None]

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = np.exp(logs)
        fitted = _log_softmax(np.einsum("k,kic->ic", slopes, parts))
        gradient = slopes * np.einsum(
            "kic,ic->k", parts, np.exp(fitted) * shares[:, None] - targets
        )
        # Until there are many images, the slopes stay close to each other.
        uneven = logs - logs.mean()
        value = -(targets * fitted).sum() + 2 * uneven @ uneven / n_groups
        return value, gradient + 4 * uneven / n_groups

    bounds = [tuple(np.log(_SLOPES))] * len(parts)
    best = minimize(loss, np.zeros(len(parts)), jac=True, method="L-BFGS-B", bounds=bounds)
    return Calibration(unit, np.exp(best.x), reserve)


def class_shares(codes: np.ndarray) -> np.ndarray:
    """Give each row a weight, so that they sum to 1 and every class weighs the same."""
    weights = 1 / np.bincount(codes)[codes]
    return weights / weights.sum()


def _centred(scores: np.ndarray) -> np.ndarray:
    return scores - scores.mean(axis=1, keepdims=True, dtype=float)


def _parts(leads: np.ndarray) -> list[np.ndarray]:
    return [leads.clip(low, high) for low, high in pairwise(_KNOTS)]


def _log_softmax(logits: Any) -> np.ndarray:
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
