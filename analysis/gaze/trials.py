"""Images with their fixations, and a method's scores over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from v1circuits.analysis.gaze.metrics import auc_judd, nss, shuffled_auc
from v1circuits.errors import DataError
from v1circuits.imaging.images import load_image

METRICS = {"shuffled_auc": "Shuffled AUC", "auc_judd": "AUC-Judd", "nss": "NSS"}


@dataclass(frozen=True)
class Trial:
    """An image, and where people looked in it.

    Attributes
    ----------
    path : Path
        The image's file.
    fixations : ndarray (fixation, 2)
        Every observer's, as whole (y, x) pixels counted from 0.
    """

    path: Path
    fixations: np.ndarray


def score(method: Callable[[np.ndarray], np.ndarray], trials: Sequence[Trial]) -> np.ndarray:
    """Score a saliency method on each image of some trials.

    Parameters
    ----------
    method : callable
        From an image on (y, x, RGB), with values on 0..1, to a map on (y, x) of the same size.
    trials : sequence of Trial
        Two or more. Shuffled AUC takes its negatives from the others given here.

    Returns
    -------
    ndarray (image, 3)
        Shuffled AUC, AUC-Judd and NSS, in the order of `METRICS`.
    """
    if len(trials) < 2:
        raise DataError(f"shuffled AUC needs at least 2 images, and there are {len(trials)}")
    everyone = np.concatenate([trial.fixations for trial in trials])
    owner = np.repeat(np.arange(len(trials)), [len(trial.fixations) for trial in trials])
    rows = []
    for i, trial in enumerate(trials):
        image = load_image(trial.path, colour=True)
        saliency, own = np.asarray(method(image)), trial.fixations
        if saliency.shape != image.shape[:2] or not np.isfinite(saliency).all():
            raise DataError(
                f"the map of {trial.path} has shape {saliency.shape}: "
                f"give finite values at the image's size, {image.shape[:2]}"
            )
        shuffled = shuffled_auc(saliency, own, everyone[owner != i])
        rows.append((shuffled, auc_judd(saliency, own), nss(saliency, own)))
    return np.array(rows)
