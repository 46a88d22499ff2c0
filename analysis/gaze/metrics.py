"""How well one map predicts the fixations on its image."""

import numpy as np

from v1circuits.analysis.gaze.fixations import on_image, report_left_out
from v1circuits.errors import DataError


def shuffled_auc(saliency: np.ndarray, fixations: np.ndarray, others: np.ndarray) -> float:
    """The chance that a fixation outranks one made on another image. Ties count a half.

    Parameters
    ----------
    saliency : ndarray (y, x)
        The map, at the image's size.
    fixations : ndarray (fixation, 2)
        As (y, x) in pixels, from 0. Any that are NaN or off the map are left out, with a warning
        that counts them.
    others : ndarray (fixation, 2)
        The fixations on other images, in the same form, and scaled to this image.

    Returns
    -------
    float
        From 0 to 1, where chance is 0.5.

    Examples
    --------
    >>> shuffled_auc(np.eye(2), np.array([[0, 0]]), np.array([[0, 1], [1, 1]]))
    0.75
    """
    saliency = _map(saliency)
    positives = saliency[_pixels(saliency, fixations)]
    negatives = np.sort(saliency[_pixels(saliency, others)])
    below = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / (2 * len(negatives)))


def auc_judd(saliency: np.ndarray, fixations: np.ndarray) -> float:
    """The area under the ROC curve against unfixated pixels, with a threshold at each fixation.

    Parameters
    ----------
    saliency : ndarray (y, x)
        The map, at the image's size.
    fixations : ndarray (fixation, 2)
        As (y, x) in pixels, from 0. Any that are NaN or off the map are left out, with a warning
        that counts them.

    Returns
    -------
    float
        From 0 to 1, where chance is 0.5.
    """
    saliency = _map(saliency)
    pixels = _pixels(saliency, fixations)
    positives = np.sort(saliency[pixels])
    unfixated = np.ones(saliency.shape, bool)
    unfixated[pixels] = False
    if not unfixated.any():
        raise DataError("fixations cover the whole map, and AUC-Judd needs a pixel without one")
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
        As (y, x) in pixels, from 0. Any that are NaN or off the map are left out, with a warning
        that counts them.

    Returns
    -------
    float
        In standard deviations of the map.

    Examples
    --------
    >>> nss(np.eye(2), np.array([[0, 0]]))
    1.0
    """
    saliency = _map(saliency)
    pixels = _pixels(saliency, fixations)
    if saliency.min() == saliency.max():
        return 0.0
    mean, spread = saliency.mean(dtype=float), saliency.std(dtype=float)
    return float((saliency[pixels].mean(dtype=float) - mean) / spread)


def _map(saliency: np.ndarray) -> np.ndarray:
    values = np.asarray(saliency)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise DataError(f"a map is numbers on (y, x), not {values.dtype} of shape {values.shape}")
    if np.ma.is_masked(saliency) or not np.isfinite(values).all():
        raise DataError("the map holds NaN, infinite or masked values: give one at every pixel")
    return values


def _pixels(saliency: np.ndarray, fixations: np.ndarray) -> tuple[np.ndarray, ...]:
    places = on_image(fixations, saliency.shape)
    report_left_out(len(places), len(fixations), stacklevel=3)
    return tuple(places.astype(int).T)
