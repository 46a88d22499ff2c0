"""How well one map predicts the fixations on its image."""

import numpy as np

from v1circuits.errors import DataError


def shuffled_auc(saliency: np.ndarray, fixations: np.ndarray, others: np.ndarray) -> float:
    """The chance that a fixation outranks one made on another image. Ties count a half.

    Parameters
    ----------
    saliency : ndarray (y, x)
        The map, at the image's size.
    fixations : ndarray (fixation, 2)
        Whole (y, x) pixels, counted from 0.
    others : ndarray (fixation, 2)
        The fixations on other images, in the same form.

    Returns
    -------
    float
        From 0 to 1, where chance is 0.5.

    Examples
    --------
    >>> shuffled_auc(np.eye(2), np.array([[0, 0]]), np.array([[0, 1], [1, 1]]))
    0.75
    """
    positives, negatives = _at(saliency, fixations), np.sort(_at(saliency, others))
    below = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / (2 * len(negatives)))


def auc_judd(saliency: np.ndarray, fixations: np.ndarray) -> float:
    """The area under the ROC curve against unfixated pixels, with a threshold at each fixation.

    Parameters
    ----------
    saliency : ndarray (y, x)
        The map, at the image's size.
    fixations : ndarray (fixation, 2)
        Whole (y, x) pixels, counted from 0.

    Returns
    -------
    float
        From 0 to 1, where chance is 0.5.
    """
    positives = np.sort(_at(saliency, fixations))
    unfixated = np.ones(saliency.shape, bool)
    unfixated[_pixels(saliency, fixations)] = False
    thresholds = np.unique(positives)[::-1]
    hits, false_alarms = (
        np.r_[0, 1 - np.searchsorted(values, thresholds) / len(values), 1]
        for values in (positives, np.sort(saliency[unfixated]))
    )
    return float(np.trapezoid(hits, false_alarms))


def nss(saliency: np.ndarray, fixations: np.ndarray) -> float:
    """Normalized scanpath saliency: the map's mean z-score at the fixations. A flat map gives 0.

    Parameters
    ----------
    saliency : ndarray (y, x)
        The map, at the image's size.
    fixations : ndarray (fixation, 2)
        Whole (y, x) pixels, counted from 0.

    Returns
    -------
    float
        In standard deviations of the map.

    Examples
    --------
    >>> nss(np.eye(2), np.array([[0, 0]]))
    1.0
    """
    if saliency.min() == saliency.max():
        return 0.0
    mean, spread = saliency.mean(dtype=float), saliency.std(dtype=float)
    return float((_at(saliency, fixations).mean(dtype=float) - mean) / spread)


def _pixels(saliency: np.ndarray, fixations: np.ndarray) -> tuple[np.ndarray, ...]:
    places = np.asarray(fixations)
    if places.ndim != 2 or places.shape[1] != 2 or places.dtype.kind not in "iu" or not places.size:
        raise DataError(f"fixations have shape {places.shape}: give rows of whole (y, x) pixels")
    if places.min() < 0 or (places.max(0) >= saliency.shape).any():
        raise DataError(f"fixations fall outside the {saliency.shape} map: give (y, x), from 0")
    return tuple(places.T)


def _at(saliency: np.ndarray, fixations: np.ndarray) -> np.ndarray:
    return saliency[_pixels(saliency, fixations)]
