"""The linear readout: one score for each class, from a row of features."""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from v1circuits.backends.devices import Device, find_device
from v1circuits.errors import DataError, LimitError, unknown
from v1circuits.learning.algebra import Algebra
from v1circuits.learning.design import SMALL, Design, blocks
from v1circuits.learning.pairs import MAX_PAIRED_CLASSES, contests, votes
from v1circuits.learning.ridge import dual, primal
from v1circuits.learning.spool import Spool
from v1circuits.learning.strengths import STRENGTHS, HeldOut, Solver, search
from v1circuits.learning.svm import svm
from v1circuits.runtime.checkpoints import Checkpoint
from v1circuits.runtime.threads import thread_pool
from v1circuits.spec.circuit import READOUTS

MAX_SVM_IMAGES = 30_000
#: Ridge is solved by a square matrix up to this side for each class, within these bounds.
_SIDE_A_CLASS, EXACT_SIDES = 150, (6_000, 20_000)
_WEAKEST_STREAMED = 0.03  # The passes needed may grow as its inverse.


@dataclass(frozen=True, eq=False)
class Readout:
    """A linear readout, as plain weights: ``scores = (features - mean) * gain @ weights + bias``.

    A missing feature (NaN) takes its mean. A class's score is fitted to +1 for its own images and
    to -1 for the rest. With "svm-pairs", that formula gives a margin for each pair of classes, in
    the order of `numpy.triu_indices`, and a class's score is about -1 to +1, by the pairs won.

    Attributes
    ----------
    classes : ndarray, shape (class,)
        The labels, sorted.
    mean : ndarray, shape (feature,)
        Each feature's mean in training, with every class weighing the same.
    gain : ndarray, shape (feature,)
        What each centred feature is scaled by. It is 0 for one that did not vary.
    weights : ndarray, shape (feature, class)
        The weights on the scaled features. "svm-pairs" has a column, and a bias, for each pair.
    bias : ndarray, shape (class,)
        Each class's score for the mean row.
    kind : {"ridge", "svm", "svm-pairs"}
        How it was fitted.
    strength : float
        The penalty on the squared weights.
    validation : float
        The held-out mean per-class accuracy, in percent, by which `strength` was chosen. It
        flatters features that were learned from the same images.
    held_out : HeldOut or None
        The ``rows``, class ``codes`` and ``scores`` behind `validation`. A model file omits them.
    """

    classes: np.ndarray
    mean: np.ndarray
    gain: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    kind: str
    strength: float
    validation: float
    held_out: HeldOut | None = None

    def __post_init__(self) -> None:
        d, c = self.mean.size, self.classes.size
        k = c * (c - 1) // 2 if self._paired else c
        numbers = self.mean, self.gain, self.weights, self.bias
        if (
            [array.shape for array in (self.classes, *numbers)] != [(c,), (d,), (d,), (d, k), (k,)]
            or not all(array.dtype.kind == "f" and np.isfinite(array).all() for array in numbers)
            or c < 2
        ):
            raise DataError("the readout's weights are not finite, or do not fit its classes")

    @property
    def _paired(self) -> bool:
        return self.kind == "svm-pairs"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kept"}

    @property
    def digest(self) -> str:
        """A SHA-256 of everything that decides the scores."""
        digest = hashlib.sha256()
        for array in (self.mean, self.gain, self.weights, self.bias):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def scores(self, features: np.ndarray, device: Device = None) -> np.ndarray:
        """Score rows of features for every class.

        Parameters
        ----------
        features : ndarray, shape (image, feature)
            It is read in blocks, so it may be a memory map.
        device : str or torch.device, optional
            Compute in PyTorch on this device.

        Returns
        -------
        ndarray, shape (image, class)
            As float32, in the order of `classes`.
        """
        if features.ndim != 2 or features.shape[1] != len(self.mean):
            raise DataError(
                f"the readout takes rows of {len(self.mean)} features, not shape {features.shape}"
            )
        scores = np.empty((len(features), len(self.classes)), np.float32)
        # The weights stay on the last device that was used.
        if (kept := vars(self).get("_kept")) is None or kept[0] != device:
            own = algebra_on(device)
            kept = vars(self)["_kept"] = (
                device,
                own,
                *map(own.put, (self.mean, self.gain, self.weights)),
            )
        _, algebra, mean, gain, weights = kept
        with algebra.precisely():
            for rows in blocks(len(features), max(self.weights.shape)):
                sums = algebra.get(algebra.scaled(features[rows], mean, gain) @ weights) + self.bias
                scores[rows] = votes(sums, len(self.classes)) if self._paired else sums
        return scores

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Classify rows of features.

        Parameters
        ----------
        features : ndarray, shape (image, feature)
            As for `scores`.

        Returns
        -------
        ndarray, shape (image,)
            The label with the highest score.
        """
        return self.classes[self.scores(features).argmax(axis=1)]

    def evidence(self, row: np.ndarray, index: int) -> np.ndarray:
        """Give what each feature of one image adds to one class's score.

        Parameters
        ----------
        row : ndarray, shape (feature,)
            The image's features.
        index : int
            The class's place in `classes`.

        Returns
        -------
        ndarray, shape (feature,)
            With the class's bias, they sum to its score. Votes are no sum, so for "svm-pairs" they
            are the shares of its mean margin over the other classes.
        """
        if not 0 <= index < len(self.classes):
            raise DataError(f"the classes are 0 to {len(self.classes) - 1}, not {index!r}")
        if self._paired:
            weights = contests(len(self.classes))[[index]] @ self.weights.T
        else:
            weights = self.weights[:, index]
        return Algebra().scaled(row, self.mean, self.gain) * weights.ravel()

    @property
    def importance(self) -> np.ndarray:
        """The root mean square weight of each feature over the classes, or their pairs."""
        return np.sqrt(np.mean(self.weights**2, axis=1))


def fit_readout(
    features: np.ndarray,
    labels: Any,
    kind: str = "ridge",
    *,
    standardize: bool = True,
    groups: Any = None,
    strength: float | None = None,
    level: bool = True,
    device: Device = None,
) -> Readout:
    """Fit linear classifiers, with every class weighing the same.

    Parameters
    ----------
    features : ndarray, shape (image, feature)
        It is read in blocks and never copied, so it may be a memory map.
    labels : array_like, shape (image,)
        Each row's class.
    kind : {"ridge", "svm", "svm-pairs"}
        The first two set each class against the rest. The last has an SVM for each pair of classes,
        and they vote. Ridge's strength is chosen by exact leave-one-out, and an SVM's by
        cross-validation. When rows and features both pass 6,000 (or 150 a class, up to 20,000),
        ridge streams instead: on the CPU, from a copy in bytes on disk, with a sample held out.
    standardize : bool
        Give each feature unit variance. Otherwise features are only centred.
    groups : array_like, shape (image,), optional
        Rows with the same key, such as mirrored twins, are held out together.
    strength : float, optional
        Use this penalty and do not search.
    level : bool
        Ridge shrinks the scores of hard classes most, so they seldom win. Divide each class's
        weights by the square root of the spread of its held-out scores.
    device : str or torch.device, optional
        Do the algebra in PyTorch on this device.

    Returns
    -------
    Readout
        The weights, and the strength that was chosen.
    """
    if len(labels) != len(features):
        raise DataError(f"{len(features)} images have {len(labels)} labels: give one for each")
    classes, codes, keys = numbered(labels, groups)
    check_readout(kind, len(codes), n_classes=len(classes))
    if streams(kind, len(codes), features.shape[1], len(classes)):
        design = Design(Algebra(), features, codes, keys, standardize, level)
        spool = Spool(codes, keys, features.shape[1])
        with spool.opened():
            rows = ((i, features[i]) for i in np.concatenate(spool.batches))
            spool.fill((i, np.where(np.isnan(row), design.mean, row)) for i, row in rows)
            return fit_spooled(spool, classes, standardize, strength, level)
    algebra = algebra_on(device)
    with algebra.precisely():
        design = Design(algebra, features, codes, keys, standardize, level and kind == "ridge")
        if kind == "ridge":
            solver = (dual if len(codes) <= features.shape[1] else primal)(design)
        else:
            solver = svm(design, paired=kind == "svm-pairs")
        grid = STRENGTHS if strength is None else np.array([strength])
        exhaustive = kind == "ridge" and min(features.shape) <= SMALL
        return _solved(design, solver, grid, exhaustive, classes, kind)


def fit_spooled(
    spool: Spool,
    classes: np.ndarray,
    standardize: bool,
    strength: float | None,
    level: bool = True,
    *,
    checkpoint: Checkpoint | None = None,
    n_jobs: int | None = -1,
    progress: bool = False,
) -> Readout:
    """Fit ridge regression to the rows of a full spool."""
    from tqdm import tqdm

    from v1circuits.learning.descent import Descent
    from v1circuits.learning.passes import Passes

    design = Design(Algebra(), spool, spool.codes, spool.keys, standardize, level, spool.moments)
    grid = STRENGTHS[STRENGTHS > _WEAKEST_STREAMED] if strength is None else np.array([strength])
    shown = {"bar_format": "{desc}: {n:.1f} passes [{elapsed}]", "leave": False, "delay": 1}
    with (
        thread_pool(n_jobs) as pool,
        tqdm(desc="Fitting the readout", disable=not progress, **shown) as bar,
    ):
        tick = partial(bar.update, 1 / len(spool.batches))
        descent = Descent(design, Passes(design, spool, pool, tick), checkpoint)
        return _solved(design, (descent.attempt, descent.finish), grid, False, classes, "ridge")


def _solved(
    design: Design,
    solver: Solver,
    grid: np.ndarray,
    exhaustive: bool,
    classes: np.ndarray,
    kind: str,
) -> Readout:
    attempt, finish = solver
    best = search(attempt, grid, exhaustive)
    weights, bias = (np.asarray(part, np.float32) for part in finish(best.solution))
    if design.level:
        weights *= best.gains
    chosen = best.strength, 100 * best.accuracy, best.held_out
    return Readout(classes, design.mean, design.gain, weights, bias, kind, *chosen)


def numbered(labels: Any, groups: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the classes, and the number of each row's class and of its group."""
    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    if len(classes) < 2:
        raise DataError(f"a readout needs two classes or more, and got only {classes.tolist()}")
    keys = np.arange(len(codes)) if groups is None else np.unique(groups, return_inverse=True)[1]
    return classes, codes, keys


def streams(kind: str, n_rows: int, n_features: int, n_classes: int) -> bool:
    """Whether passes over the rows would cost less than a square matrix. They cost by the class.

    Only the problem decides, and never the machine, so that one seed gives one result.
    """
    side = np.clip(_SIDE_A_CLASS * n_classes, *EXACT_SIDES)
    return kind == "ridge" and bool(min(n_rows, n_features) > side)


def leads(scores: np.ndarray) -> np.ndarray:
    """How far each score on (image, class) is above the best of the others."""
    second, best = np.sort(scores, axis=1)[:, -2:].T[..., None]
    return scores - np.where(scores == best, second, best)


def check_readout(kind: str, n_images: int, *, n_classes: int = 2) -> None:
    """Refuse a readout that cannot be fitted, before any features are computed for it."""
    if kind not in READOUTS:
        raise DataError(unknown("readout", kind, READOUTS))
    if kind == "svm-pairs" and n_classes > MAX_PAIRED_CLASSES:
        raise LimitError(
            f"{n_classes:,} classes pass the limit of {MAX_PAIRED_CLASSES} for an SVM of each "
            "pair: use the readout svm or ridge"
        )
    if kind != "ridge" and n_images > MAX_SVM_IMAGES:
        raise LimitError(
            f"{n_images:,} images pass the SVM's limit of {MAX_SVM_IMAGES:,}: use ridge"
        )


def algebra_on(device: Device) -> Algebra:
    if device is None:
        return Algebra()
    found = find_device(device)
    from v1circuits.backends.torch.tensors import has_double
    from v1circuits.learning.device_algebra import DeviceAlgebra

    # Without float64, the solvers would lose the weakest penalties in rounding.
    return DeviceAlgebra(found) if has_double(found) else Algebra()
