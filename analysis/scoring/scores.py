"""How well one model predicted some recordings, and how two such scores differ."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from v1circuits.analysis.scoring.intervals import (
    Estimate,
    correlations,
    drawn_groups,
    drawn_sessions,
    drawn_units,
)
from v1circuits.errors import DataError


class Difference(NamedTuple):
    """By how much one score exceeds another, on the same units and stimuli.

    Attributes
    ----------
    models : tuple of str
        The one and the other.
    median_r : Estimate
        The difference of their medians. Its interval draws units, sessions and groups of stimuli.
    on_these_stimuli : Estimate
        The same, with an interval that draws units alone, from these sessions.
    mean_r : Estimate
        The mean of the units' differences, drawing all three.
    better, units : int
        How many units the first predicts better, and how many there are.
    """

    models: tuple[str, str]
    median_r: Estimate
    on_these_stimuli: Estimate
    mean_r: Estimate
    better: int
    units: int


@dataclass(frozen=True, eq=False)
class Score:
    """How well a model predicts each unit's mean responses to stimuli that were held out.

    Attributes
    ----------
    model : str
        Its name.
    units : ndarray (unit,)
        The names of those that were scored.
    sessions : ndarray (unit,) or None
        Their sessions.
    groups : ndarray (image,)
        Each stimulus's group, numbered from 0.
    means : ndarray (unit, image)
        The responses, with NaN where there was no trial.
    predictions : ndarray (unit, image)
        Held out, but for the intercept and gain that all folds share, which r ignores.
    plain_predictions : ndarray (unit, image)
        With each fold's own intercept and gain.
    ceilings : ndarray (unit,)
        The r that the noise allows: the square root of the reliability. NaN with no repeats.
    fields : ndarray (unit, 3)
        Each receptive field's y, x and sigma, as fractions of the image's height, width and longer
        side, from its top left: the median over the folds. NaN for a layer with no map.
    chosen : tuple of str
        The layer that each fold chose.
    left_out : dict
        Why each other unit has no score, by its name.
    layers : dict of Score
        Each layer's own score, if there were several to choose from.
    aspect : float
        The images' width over their height.
    """

    model: str
    units: np.ndarray
    sessions: np.ndarray | None
    groups: np.ndarray
    means: np.ndarray
    predictions: np.ndarray
    plain_predictions: np.ndarray
    ceilings: np.ndarray
    fields: np.ndarray
    chosen: tuple[str, ...]
    left_out: dict[str, str] = field(default_factory=dict)
    layers: dict[str, Score] = field(default_factory=dict)
    aspect: float = 1.0

    def __repr__(self) -> str:
        return f"<Score of {self.model!r}: median r {self.median_r:.3f}, {len(self.units)} units>"

    @cached_property
    def r(self) -> np.ndarray:
        """(unit,): Pearson's r of the predictions with the means."""
        return correlations(self.predictions, self.means)[0]

    @cached_property
    def plain_r(self) -> np.ndarray:
        """(unit,): that of the plain predictions, as is usual. It is below 0 by chance."""
        return correlations(self.plain_predictions, self.means)[0]

    @property
    def median_r(self) -> float:
        """The median of `r`."""
        return float(np.median(self.r))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `median_r`, from drawing units, sessions and groups of stimuli."""
        draws = np.median(self._draws(), axis=1) + drawn_sessions(self.r, self.sessions)
        return Estimate.of(self.median_r, draws.clip(-1, 1))[1:]

    @property
    def in_these_sessions(self) -> Score:
        """The same score, with intervals that speak only for the sessions that were recorded."""
        return replace(self, sessions=None)

    @property
    def intervals(self) -> np.ndarray:
        """(unit, 2): the 95% interval of each r, from drawing groups of stimuli."""
        return np.percentile(self._resampled, [2.5, 97.5], axis=0).T

    @property
    def median_ceiling(self) -> float:
        """The median of `ceilings`, or NaN if no unit has one."""
        return _median(self.ceilings)

    @property
    def median_share(self) -> float:
        """The median of r over its ceiling, among the units whose ceiling is above 0."""
        return _median(self.r / np.where(self.ceilings > 0, self.ceilings, np.nan))

    def select(self, units: Any) -> Score:
        """Keep the scores of some units, such as those of one session. Nothing is fitted again.

        Parameters
        ----------
        units : slice, or array_like of int or bool
            Which to keep, as NumPy indexes them.

        Returns
        -------
        Score
        """
        rows = np.atleast_1d(np.arange(len(self.units))[units])
        own = {name: getattr(self, name)[rows] for name in BY_UNIT}
        return Score(
            self.model,
            sessions=None if self.sessions is None else self.sessions[rows],
            groups=self.groups,
            chosen=self.chosen,
            aspect=self.aspect,
            layers={name: layer.select(rows) for name, layer in self.layers.items()},
            **own,
        )

    def compare(self, other: Score) -> Difference:
        """Give this score less another, with paired intervals.

        Parameters
        ----------
        other : Score
            Of the same recordings.

        Returns
        -------
        Difference
        """
        if self.means.shape != other.means.shape or not (
            np.allclose(self.means, other.means, equal_nan=True)
            and np.array_equal(self.groups, other.groups)
        ):
            raise DataError(
                f"{self.model} and {other.model} were scored on different units, responses or "
                "groups: score both on the same recordings, which must hold images or groups"
            )
        gap, gains = self.median_r - other.median_r, self.r - other.r
        both = self._draws(), other._draws()
        units = self._draws(stimuli=False), other._draws(stimuli=False)
        sessions = drawn_sessions(gains, self.sessions)
        return Difference(
            (self.model, other.model),
            Estimate.of(gap, np.subtract(*np.median(both, axis=2)) + sessions),
            Estimate.of(gap, np.subtract(*np.median(units, axis=2))),
            Estimate.of(gains.mean(), np.subtract(*both).mean(axis=1) + sessions),
            int((gains > 0).sum()),
            len(gains),
        )

    @cached_property
    def _resampled(self) -> np.ndarray:
        """(draw, unit): r over groups that are drawn with replacement."""
        weights = drawn_groups(self.groups.max() + 1)

        def total(terms: np.ndarray) -> np.ndarray:
            return weights @ np.transpose([np.bincount(self.groups, row) for row in terms])

        return correlations(self.predictions, self.means, total)

    def _draws(self, stimuli: bool = True) -> np.ndarray:
        units = drawn_units(len(self.units))
        return np.take_along_axis(self._resampled, units, axis=1) if stimuli else self.r[units]


#: The attributes whose first axis runs over the units.
BY_UNIT = "units", "means", "predictions", "plain_predictions", "ceilings", "fields"


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else math.nan
