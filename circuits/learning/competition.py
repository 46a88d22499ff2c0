"""Unsupervised learning from patches: decorrelation, and competition among prototypes.

Each patch also counts as its mirror image, so what is learned is closed under mirroring.
"""

from __future__ import annotations

import numpy as np

_ROUNDS = 6
_SILENT = 1e-10  # A variance of unit patches that only rounding gives
_BLOCK = 1024


def decorrelate(
    patches: np.ndarray, mirrored: np.ndarray, depth: int, power: float, floor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the principal components of patches: the fixed point of Sanger's Hebbian rule.

    Parameters
    ----------
    patches : ndarray, shape (patch, column)
        One patch a row.
    mirrored : ndarray, shape (column,)
        The order of columns that gives a patch's mirror image.
    depth : int
        The most components to keep.
    power, floor : float
        Each component's gain is ``(variance + floor * mean variance) ** -power``.

    Returns
    -------
    filters : ndarray, shape (component, column)
        Their responses have a mean square length of 1.
    means : ndarray, shape (component,)
        Their mean responses.
    signs : ndarray, shape (component,)
        The sign that mirroring gives each response.
    """
    mean = patches.mean(axis=0, dtype=float)
    mean = (mean + mean[mirrored]) / 2
    centred = patches - mean
    covariance = centred.T @ centred / len(patches)
    covariance = (covariance + covariance[np.ix_(mirrored, mirrored)]) / 2
    # Parting the two symmetries keeps components of equal variance from mixing them.
    swap = np.eye(len(mean))[mirrored]
    axes = np.linalg.eigh(covariance + (1 + np.trace(covariance)) * swap)[1].T
    variances = ((axes @ covariance) * axes).sum(axis=1)
    kept = np.argsort(-variances, kind="stable")[:depth]
    axes, variances = axes[kept], np.maximum(variances[kept], _SILENT)
    gains = (variances + floor * variances.mean()) ** -power * (variances > _SILENT)
    filters = axes * gains[:, None] / (np.sqrt(gains**2 @ variances) or 1)
    return filters, filters @ mean, np.sign((axes * axes[:, mirrored]).sum(axis=1)).astype(int)


def compete(
    samples: np.ndarray, signs: np.ndarray, pairs: int, rng: np.random.Generator
) -> np.ndarray:
    """Spherical k-means: each prototype moves to the mean of the samples that it wins.

    Gives `pairs` unit rows and then their mirror images, which are those rows times `signs`.
    """

    def both(half: np.ndarray) -> np.ndarray:
        half = half / np.linalg.norm(half, axis=1, keepdims=True)
        return np.vstack([half, half * signs])

    from scipy.sparse import csr_array

    count, samples = len(samples), samples.astype(np.float32)
    start = samples[rng.choice(count, pairs, replace=count < pairs)]
    prototypes = both(start + rng.normal(0, 0.01, start.shape))
    for _ in range(_ROUNDS):
        weights = prototypes.T.astype(np.float32)
        blocks = np.split(samples, range(_BLOCK, count, _BLOCK))
        winners = np.concatenate([(block @ weights).argmax(axis=1) for block in blocks])
        won = csr_array((np.ones(count), (winners, np.arange(count))), (2 * pairs, count)) @ samples
        # A prototype that wins nothing stays where it is.
        prototypes = both(won[:pairs] + won[pairs:] * signs + prototypes[:pairs] / 2)
    return prototypes


def expect(
    matches: np.ndarray, inhibition: float, signals: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Hebb's rule from each prototype's gate to the signals: their usual pattern when it is open.

    `matches` is on (patch, prototype), in `compete`'s order. Gives a unit row for each prototype,
    or zeros if its gate never opens.
    """
    gates = np.maximum(matches - inhibition * matches.max(axis=1, keepdims=True), 0)
    own, twins = np.split(gates.T @ signals, 2)
    half = own + twins * signs
    half /= np.maximum(np.linalg.norm(half, axis=1, keepdims=True), _SILENT)
    return np.vstack([half, half * signs])
