"""Representational dissimilarity matrices."""

import numpy as np

from v1circuits.errors import DataError, LimitError, unknown

METRICS = ("correlation", "cosine", "euclidean")
MAX_RDM_IMAGES = 20_000
_BLOCK = 2**23
_ULPS = 4


def dissimilarity(rows: np.ndarray, metric: str = "correlation") -> np.ndarray:
    """Give the representational dissimilarity matrix of some responses.

    Parameters
    ----------
    rows : ndarray (image, feature)
        The responses.
    metric : {"correlation", "cosine", "euclidean"}
        The first is one less Pearson's r, and the second one less the cosine. Under either, a row
        with no pattern (a blank image's) is at 0 from another such, and at 1 from all the rest.
        A pattern counts as none if it is within the round-off of the largest row, in their dtype.

    Returns
    -------
    ndarray (image, image)
        Symmetric, with 0 on the diagonal, as float32.

    Examples
    --------
    >>> dissimilarity(np.array([[0, 0], [3, 4]]), "euclidean").tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    check_rdm(metric, len(rows))
    patterns, sizes = strengths(rows, metric)
    flat = patterns <= round_off(rows) * sizes.max(initial=0, where=np.isfinite(sizes))
    return distances(rows, metric, flat)


def round_off(rows: np.ndarray) -> float:
    """The fraction of a value that rounding may account for."""
    return _ULPS * float(np.finfo(rows.dtype if rows.dtype.kind == "f" else float).eps)


def strengths(rows: np.ndarray, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """The norm of each row's pattern, and that of the row itself."""
    norms = [(np.linalg.norm(pattern(r, metric)), np.linalg.norm(r.astype(float))) for r in rows]
    patterns, sizes = np.reshape(norms, (-1, 2)).T
    return patterns, sizes


def pattern(row: np.ndarray, metric: str) -> np.ndarray:
    """What a metric compares of one row."""
    return row.astype(float) - (row.mean(dtype=float) if metric == "correlation" else 0)


def distances(rows: np.ndarray, metric: str, flat: np.ndarray) -> np.ndarray:
    """The matrix, where the rows marked as `flat` have no pattern."""
    centre = rows.mean(axis=1, keepdims=True, dtype=float) if metric == "correlation" else 0.0
    dots = np.zeros((len(rows), len(rows)))
    step = max(1024, _BLOCK // len(rows))
    for start in range(0, rows.shape[1], step):
        block = rows[:, start : start + step].astype(float) - centre
        if metric == "euclidean":  # The distances stay the same, and lose less to rounding.
            block -= block.mean(axis=0)
        dots += block @ block.T
    squares = dots.diagonal().copy()
    if metric == "euclidean":
        matrix = np.sqrt(np.maximum(squares[:, None] + squares - 2 * dots, 0))
    else:
        scale = ~flat / np.sqrt(np.where(flat, 1, squares))
        dots *= np.outer(scale, scale)
        matrix = np.clip(np.subtract(1, dots, out=dots), 0, 2, out=dots)
    matrix[np.ix_(flat, flat)] = 0
    np.fill_diagonal(matrix, 0)
    return matrix.astype(np.float32)


def check_rdm(metric: str, n_images: int) -> None:
    if metric not in METRICS:
        raise DataError(unknown("metric", metric, METRICS))
    if n_images > MAX_RDM_IMAGES:
        raise LimitError(
            f"{n_images:,} images are past a dissimilarity matrix's limit of {MAX_RDM_IMAGES:,}"
        )
