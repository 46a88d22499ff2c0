"""Ridge regression by one square matrix, which also gives exact leave-one-out scores."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from v1circuits.core.arrays import Array
from v1circuits.learning.algebra import Algebra
from v1circuits.learning.design import Design, blocks
from v1circuits.learning.strengths import Solver, Trial, held_sample, judge


def _by_group(keys: np.ndarray) -> Iterator[np.ndarray]:
    """Give row numbers in arrays of shape (groups, members), one for each size of group."""
    order = np.argsort(keys, kind="stable")
    sizes = np.bincount(keys)[keys[order]]
    return (order[sizes == size].reshape(-1, size) for size in np.unique(sizes))


def _hold_out(
    algebra: Algebra,
    keys: np.ndarray,
    vectors: Array,
    residuals: np.ndarray,
    matrix: Callable[..., np.ndarray],
) -> np.ndarray:
    """Give the residuals of each group under the fit to all the others, in closed form.

    That is M⁻¹r within the group, where M is the identity less the hat matrix. `matrix` builds M
    from the dot products of the group's `vectors`.
    """
    held_out = np.empty(residuals.shape)
    for members in _by_group(keys):
        for part in blocks(len(members), 16 * members.shape[1] * vectors.shape[1]):
            rows = members[part]
            block = vectors[rows]
            dots = algebra.get(block @ block.swapaxes(1, 2))
            held_out[rows] = np.linalg.pinv(matrix(dots, rows)) @ residuals[rows]
    return held_out


def dual(design: Design) -> Solver:
    """Solve for one coefficient an image, when features outnumber images."""
    n, algebra = len(design.codes), design.algebra
    kernel = design.kernel()
    scale, targets = (algebra.put(part, kernel) for part in (design.root, design.targets))
    root = algebra.get(scale)
    # The constant fills the direction that centring emptied. `matrix` takes it out again, which
    # leaves the bias unpenalized.
    kernel += 1 / n
    kernel *= scale
    kernel *= scale.T

    def attempt(strength: float) -> Trial:
        def matrix(dots: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return dots - root[rows] * root[rows].swapaxes(1, 2) / (n * (1 + strength))

        inverse = algebra.inverse_root(kernel, strength)
        duals = algebra.get(inverse.T @ (inverse @ targets))
        held_out = design.signs - _hold_out(algebra, design.keys, inverse.T, duals, matrix) / root
        return judge(design, strength, slice(None), held_out, duals)

    return attempt, lambda duals: (design.weights(duals * root), design.bias)


def primal(design: Design) -> Solver:
    """Solve for the weights in one pass over the rows, when images outnumber features."""
    (n, d), algebra = design.features.shape, design.algebra
    moments = algebra.put(np.zeros((d, len(design.bias))))

    def weighted(rows: Any) -> Array:
        return algebra.put(design.block(rows), moments) * algebra.put(design.root[rows])

    def stream() -> Iterator[Array]:
        for rows in blocks(n, d):
            block = weighted(rows)
            moments[:] += block.T @ algebra.put(design.targets[rows])
            yield block.T

    gram = algebra.gram(stream(), d, double=True)
    held = held_sample(design.keys)
    root = design.root[held]
    sample = weighted(held)

    def matrix(dots: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.eye(rows.shape[1]) - dots - root[rows] * root[rows].swapaxes(1, 2) / n

    def attempt(strength: float) -> Trial:
        inverse = algebra.inverse_root(gram, strength)
        weights = inverse.T @ (inverse @ moments)
        whitened = algebra.triangular_product(inverse, sample.T).T
        residuals = design.targets[held] - algebra.get(sample @ weights)
        residuals = _hold_out(algebra, design.keys[held], whitened, residuals, matrix)
        return judge(
            design, strength, held, design.signs[held] - residuals / root, algebra.get(weights)
        )

    return attempt, lambda weights: (weights, design.bias)
