"""Images with their fixations, and a method's scores over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from v1circuits.analysis.gaze.fixations import on_image, report_left_out
from v1circuits.analysis.gaze.metrics import auc_judd, nss, shuffled_auc
from v1circuits.errors import DataError
from v1circuits.imaging.images import image_shape, load_image

METRICS = {"shuffled_auc": "Shuffled AUC", "auc_judd": "AUC-Judd", "nss": "NSS"}


@dataclass(frozen=True)
class Trial:
    """An image, and where people looked in it.

    Attributes
    ----------
    path : Path
        The image's file.
    fixations : ndarray (fixation, 2)
        Every observer's, as (y, x) in pixels. Pixel i runs from i up to i + 1, counted from 0. A
        missing one is NaN.
    """

    path: Path
    fixations: np.ndarray


def score(method: Callable[[np.ndarray], np.ndarray], trials: Sequence[Trial]) -> np.ndarray:
    """Score a saliency method on each image of some trials.

    Fixations that are missing or off their image are left out, with a warning that counts them.

    Parameters
    ----------
    method : callable
        From an image on (y, x, RGB), with values on 0..1, to a map on (y, x) of the same size.
    trials : sequence of Trial
        Two or more. Shuffled AUC takes its negatives from the others given here, each scaled
        from its own image to the one that is scored.

    Returns
    -------
    ndarray (image, 3)
        Shuffled AUC, AUC-Judd and NSS, in the order of `METRICS`. They are NaN for an image that
        is left with no fixation.
    """
    gaze = Gaze(trials)
    report_left_out(gaze.kept, gaze.given, stacklevel=2)
    return gaze.score(method)


class Gaze:
    """The fixations of some trials that lie on their images, ready to score many methods."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = trials
        self._shapes = [image_shape(trial.path) for trial in trials]
        self._places = list(map(on_image, (trial.fixations for trial in trials), self._shapes))
        self.given = sum(len(trial.fixations) for trial in trials)
        self.kept = sum(map(len, self._places))
        if (count := sum(len(places) > 0 for places in self._places)) < 2:
            raise DataError(
                f"shuffled AUC needs at least 2 images with fixations on them, and there are "
                f"{count}: give (y, x) in pixels, from 0"
            )

    def score(self, method: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        everyone = np.concatenate(self._places)
        owner = np.repeat(np.arange(len(self.trials)), list(map(len, self._places)))
        shapes: np.ndarray = np.array(self._shapes)[owner]
        rows = np.full((len(self.trials), len(METRICS)), np.nan)
        for i, (trial, own) in enumerate(zip(self.trials, self._places, strict=True)):
            if not len(own):
                continue
            saliency, shape = method(load_image(trial.path, colour=True)), self._shapes[i]
            if np.shape(saliency) != shape:
                raise DataError(
                    f"the map of {trial.path} has shape {np.shape(saliency)}: "
                    f"give one at the image's size, {shape}"
                )
            # Rounding can carry a fixation at the very edge just past it.
            others = np.minimum(everyone * (shape / shapes), np.subtract(shape, 1))[owner != i]
            try:
                shuffled = shuffled_auc(saliency, own, others)
                rows[i] = shuffled, auc_judd(saliency, own), nss(saliency, own)
            except DataError as error:
                raise DataError(f"{trial.path}: {error}") from None
        return rows
