"""Linear SVMs, with their held-out scores by cross-validation."""

from typing import Any

import numpy as np

from v1circuits.errors import DataError
from v1circuits.learning.design import Design, blocks
from v1circuits.learning.groups import class_counts, deal
from v1circuits.learning.pairs import fit_pairs, votes
from v1circuits.learning.strengths import Solver, Trial, judge

_FOLDS = 3  # Each fold refits every SVM, for each strength.


def svm(design: Design, paired: bool) -> Solver:
    """Fit a soft-margin SVM for each class, or each pair, all on one precomputed linear kernel."""
    from sklearn.svm import SVC

    kernel = design.algebra.get(design.kernel()).astype(np.float64)
    kernel += np.tril(kernel, -1).T
    (n, n_classes), d = design.signs.shape, design.features.shape[1]
    folds = np.zeros(design.keys.max() + 1, int)
    for code in range(n_classes):
        keys = np.unique(design.keys[design.codes == code])
        if len(keys) < 2:
            raise DataError("the SVM needs two images of each class to choose its strength")
        folds[keys] = np.arange(len(keys)) % _FOLDS
    folds = folds[design.keys]
    if np.count_nonzero(class_counts(folds, design.codes), axis=0).min() < 2:
        # Groups that hold several classes have put all of one class in one fold.
        folds = deal(design.keys, design.codes, _FOLDS, np.arange(design.keys.max() + 1))
        if np.count_nonzero(class_counts(folds, design.codes), axis=0).min() < 2:
            raise DataError("the SVM's folds cannot share out every class's groups: use ridge")

    def fit(rows: np.ndarray, strength: float) -> tuple[Any, np.ndarray]:
        part = np.ascontiguousarray(kernel[np.ix_(rows, rows)])
        if paired:
            return fit_pairs(part, rows, design.codes, design.share, strength)
        duals, bias = np.zeros((n, n_classes)), np.zeros(n_classes)
        for code in range(n_classes):
            machine = SVC(C=1 / strength, kernel="precomputed")
            machine.fit(part, design.signs[rows, code], sample_weight=design.share[rows])
            duals[rows[machine.support_], code] = machine.dual_coef_[0]
            bias[code] = machine.intercept_[0]
        return duals, bias

    def attempt(strength: float) -> Trial:
        held_out = np.empty((n, n_classes))
        for fold in np.unique(folds):
            duals, bias = fit(np.flatnonzero(folds != fold), strength)
            sums = kernel[folds == fold] @ duals + bias
            held_out[folds == fold] = votes(sums, n_classes) if paired else sums
        return judge(design, strength, slice(None), held_out, strength)

    def finish(strength: float) -> tuple[np.ndarray, np.ndarray]:
        duals, bias = fit(np.arange(n), strength)
        if paired:  # Each pair has few support vectors, so its duals stay sparse.
            parts = (design.algebra.get(design.block(columns=p)) for p in blocks(d, n))
            return np.concatenate([part.T @ duals.astype(np.float32) for part in parts]), bias
        return design.weights(duals), bias

    return attempt, finish
