"""Score saliency maps against human fixations: shuffled AUC, AUC-Judd and NSS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from v1circuits.errors import DataError
from v1circuits.imaging.images import find_images, load_image

METRICS = {"shuffled_auc": "Shuffled AUC", "auc_judd": "AUC-Judd", "nss": "NSS"}
_OSIE_SOURCE = "the data folder of https://github.com/NUS-VIP/predicting-human-gaze-beyond-pixels"


@dataclass(frozen=True)
class Trial:
    """An image, and every observer's fixations on it as rows of (y, x) pixels, counted from 0."""

    path: Path
    fixations: np.ndarray


def shuffled_auc(saliency: np.ndarray, fixations: np.ndarray, others: np.ndarray) -> float:
    """The chance that a fixation outranks one made on another image. Ties count a half."""
    positives, negatives = _at(saliency, fixations), np.sort(_at(saliency, others))
    below = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / (2 * len(negatives)))


def auc_judd(saliency: np.ndarray, fixations: np.ndarray) -> float:
    """The area under the ROC curve against unfixated pixels, with a threshold at each fixation."""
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
    """Normalized scanpath saliency: the map's mean z-score at the fixations. A flat map gives 0."""
    if saliency.min() == saliency.max():
        return 0.0
    mean, spread = saliency.mean(dtype=float), saliency.std(dtype=float)
    return float((_at(saliency, fixations).mean(dtype=float) - mean) / spread)


def score(method: Callable[[np.ndarray], np.ndarray], trials: Sequence[Trial]) -> np.ndarray:
    """Scores on (image, metric), in the order of METRICS, for a function from RGB to a map.

    Shuffled AUC takes its negatives from the other trials given here.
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


def load_osie(folder: str | Path, first: int = 1001, last: int = 1700) -> list[Trial]:
    """Read the OSIE images numbered first to last (Xu, Jiang, Wang, Kankanhalli & Zhao 2014).

    The folder, or its `data` folder, holds `stimuli` and `eye/fixations.mat`. Records whose image
    is missing are passed over.
    """
    from PIL import Image
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    root = Path(folder).expanduser()
    root = root / "data" if (root / "data" / "eye").is_dir() else root
    table = root / "eye" / "fixations.mat"
    if not table.is_file() or not (root / "stimuli").is_dir():
        raise DataError(f"{folder} lacks stimuli/ or eye/fixations.mat: give {_OSIE_SOURCE}")
    try:
        records = loadmat(table, simplify_cells=True)["fixations"]
    except (MatReadError, OSError, ValueError, KeyError, IndexError):
        raise DataError(f"{table} is not OSIE's table: copy it from {_OSIE_SOURCE}") from None
    images = {path.stem: path for path in find_images(root / "stimuli")}
    trials = []
    for record in _listed(records):
        name = Path(record["img"]).stem
        if name in images and first <= int(name) <= last:
            subjects = _listed(record["subjects"])
            places = np.vstack([np.c_[s["fix_y"], s["fix_x"]] for s in subjects])
            try:
                with Image.open(images[name]) as image:
                    size = image.height, image.width
            except OSError:
                raise DataError(f"{images[name]} cannot be read: replace or remove it") from None
            # MATLAB counts from 1, and rounds halves up.
            pixels = np.clip(np.floor(places + 0.5), 1, size).astype(int) - 1
            trials.append(Trial(images[name], pixels))
    if not trials:
        raise DataError(f"{root / 'stimuli'} has no image numbered {first} to {last}")
    return trials


def _listed(cell: dict | list[dict]) -> list[dict]:
    return [cell] if isinstance(cell, dict) else cell


def _pixels(saliency: np.ndarray, fixations: np.ndarray) -> tuple[np.ndarray, ...]:
    places = np.asarray(fixations)
    if places.ndim != 2 or places.shape[1] != 2 or places.dtype.kind not in "iu" or not places.size:
        raise DataError(f"fixations have shape {places.shape}: give rows of whole (y, x) pixels")
    if places.min() < 0 or (places.max(0) >= saliency.shape).any():
        raise DataError(f"fixations fall outside the {saliency.shape} map: give (y, x), from 0")
    return tuple(places.T)


def _at(saliency: np.ndarray, fixations: np.ndarray) -> np.ndarray:
    return saliency[_pixels(saliency, fixations)]
