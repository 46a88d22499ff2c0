"""How well a layer's dissimilarity matrix agrees with measured ones."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from v1circuits.analysis.features.rdm import METRICS, dissimilarity
from v1circuits.analysis.recordings import Recordings, read_recordings
from v1circuits.analysis.scoring.copies import group_numbers
from v1circuits.analysis.scoring.fields import Maps
from v1circuits.analysis.scoring.intervals import Estimate, correlations, drawn_groups, drawn_units
from v1circuits.analysis.scoring.layers import layers_of, model_name
from v1circuits.analysis.scoring.measured import read_rdms
from v1circuits.backends.devices import Device
from v1circuits.errors import DataError, LimitError, unknown

CENTRED = "centred-correlation"
MAX_STIMULI = 2000


@dataclass(frozen=True, eq=False)
class Agreement:
    """Spearman's correlation of one layer's RDM with those of some subjects.

    Attributes
    ----------
    model, layer, rdm : str
        The names of the model, of its layer, and of the measured matrices.
    rho : ndarray (subject,)
        The correlation with each.
    ceiling : (low, high)
        The mean correlation of a subject with the mean ranks of the others, and of all. It is NaN
        for one subject.
    pairs : ndarray (pair,)
        The layer's dissimilarities: the upper triangle, row by row.
    measured : ndarray (subject, pair)
        The subjects'.
    draws : ndarray (draw,)
        The mean of `rho` with the stimuli and the subjects drawn with replacement.
    """

    model: str
    layer: str
    rdm: str
    rho: np.ndarray = field(repr=False)
    ceiling: tuple[float, float]
    pairs: np.ndarray = field(repr=False)
    measured: np.ndarray = field(repr=False)
    draws: np.ndarray = field(repr=False)

    @property
    def mean_rho(self) -> Estimate:
        """The mean over subjects, and its 95% interval."""
        return Estimate.of(self.rho.mean(), self.draws)

    def compare(self, other: Agreement) -> Estimate:
        """Give this mean less another, with a paired interval.

        Parameters
        ----------
        other : Agreement
            With the same measured matrices.

        Returns
        -------
        Estimate
        """
        if not np.array_equal(self.measured, other.measured, equal_nan=True):
            raise DataError(f"{self.rdm} and {other.rdm} differ: compare on the same matrices")
        return Estimate.of(self.rho.mean() - other.rho.mean(), self.draws - other.draws)


def score_rdms(
    model: Any,
    recordings: Any,
    layer: str | Iterable[str] | None = None,
    *,
    rdm: str | Iterable[str] | None = None,
    metric: str = CENTRED,
    stimuli: Any = None,
    pixels_per_degree: float | None = None,
    size: int | Iterable[int] | None = None,
    grid: int = 32,
    device: Device = None,
    n_jobs: int | None = -1,
    progress: bool = False,
) -> list[Agreement]:
    """Compare each layer's dissimilarity matrix with measured ones. Nothing is fitted.

    Parameters
    ----------
    model : Circuit, str, path, ndarray or mapping
        As for `score`. A symmetric array on (image, image) with 0 on its diagonal is an RDM.
    recordings : path, mapping or Recordings
        A ``.npz`` or ``.mat`` file, or a mapping, with ``images`` and matrices on (image, image),
        on (subject, image, image), or as upper triangles. Recordings of units give the matrix of
        their mean responses, under the name "counts".
    layer, stimuli, size, grid, device, n_jobs, progress
        As for `score`.
    pixels_per_degree : float, optional
        Of the images, instead of what the recordings say.
    rdm : str or iterable of str, optional
        Which of the matrices. By default, all.
    metric : {"centred-correlation", "correlation", "cosine", "euclidean"}
        That of `dissimilarity`, for the layers and for counts. The first takes each feature's mean
        over the images away, and then is "correlation".

    Returns
    -------
    list of Agreement
        One for each layer and each matrix, layer by layer.
    """
    if metric not in (CENTRED, *METRICS):
        raise DataError(unknown("metric", metric, (CENTRED, *METRICS)))
    data, measured = read_rdms(recordings, stimuli)
    data = read_recordings(data, pixels_per_degree=pixels_per_degree)
    if (count := data.counts.shape[1]) > MAX_STIMULI:
        raise LimitError(f"{count:,} stimuli are past the limit of {MAX_STIMULI:,} for RDMs")
    if count < 4:
        raise DataError(f"there are {count} stimuli: give 4 or more, to compare their RDMs")
    names = [rdm] if isinstance(rdm, str) else list(rdm or measured or ["counts"])
    if "counts" in names:
        measured["counts"] = _of_units(data, metric)[None]
    if missing := [name for name in names if name not in measured]:
        raise DataError(unknown("RDM", missing[0], measured))
    groups = group_numbers(data)
    weights = drawn_groups(groups.max() + 1)[:, groups].astype(float)
    work = {"device": device, "n_jobs": n_jobs, "progress": progress}
    found = []
    for own, maps in layers_of(model, data, layer, size, grid, **work):
        pairs = _of_layer(maps, metric)
        found += [_agreement(model_name(model), own, n, pairs, measured[n], weights) for n in names]
    return found


def _of_layer(maps: Maps, metric: str) -> np.ndarray:
    rows = np.concatenate([own.values.reshape(len(maps), -1) for own in maps.maps], axis=1)
    slack = 1e-6 * max(rows.max(), -rows.min())
    symmetric = rows.shape[1] == len(rows) and np.abs(rows - rows.T).max() <= slack
    if symmetric and np.abs(rows.diagonal()).max() <= slack:
        return rows[np.triu_indices(len(rows), 1)]
    return _pairs(rows, metric)


def _of_units(data: Recordings, metric: str) -> np.ndarray:
    means = data.means[~data.silent]
    if len(means) < 3 or np.isnan(means).any():
        raise DataError(
            "an RDM of counts needs 3 or more units that are not silent, each with a trial of "
            "every stimulus: keep those with Recordings.select"
        )
    return _pairs(means.T.copy(), metric)


def _pairs(rows: np.ndarray, metric: str) -> np.ndarray:
    if metric == CENTRED:
        rows -= rows.mean(axis=0, dtype=float).astype(rows.dtype)
    return dissimilarity(rows, metric.removeprefix("centred-"))[np.triu_indices(len(rows), 1)]


def _agreement(
    model: str, layer: str, rdm: str, pairs: np.ndarray, measured: np.ndarray, weights: np.ndarray
) -> Agreement:
    from scipy.spatial.distance import squareform

    def total(terms: np.ndarray) -> np.ndarray:
        """A pair counts as often as both of its stimuli are drawn."""
        return np.transpose([(weights @ squareform(row) * weights).sum(axis=1) for row in terms])

    theirs = _ranks(measured, measured)
    ours = _ranks(pairs, measured)
    draws = np.take_along_axis(correlations(ours, theirs, total), drawn_units(len(theirs)), axis=1)
    rho = correlations(ours, theirs)[0]
    return Agreement(model, layer, rdm, rho, _ceiling(theirs), pairs, measured, draws.mean(axis=1))


def _ranks(pairs: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """(subject, pair): on 0..1, among the pairs that each subject has."""
    from scipy.stats import rankdata

    known = np.isfinite(measured) & np.isfinite(pairs)
    ranks = rankdata(np.where(known, pairs, np.inf), axis=1)
    return np.where(known, ranks / known.sum(axis=1, keepdims=True).clip(1), np.nan)


def _ceiling(ranks: np.ndarray) -> tuple[float, float]:
    """The bounds of Nili et al. (2014)."""
    if len(ranks) < 2:
        return math.nan, math.nan
    known, own = np.isfinite(ranks), np.nan_to_num(ranks)
    total, count = own.sum(axis=0), known.sum(axis=0)
    means = ((total - k * own) / np.where(n := count - k * known, n, np.nan) for k in (1, 0))
    low, high = (float(correlations(_ranks(mean, ranks), ranks).mean()) for mean in means)
    return low, high
