"""A classifier's doubt: how probable each class is, and whether an image is of none of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from v1circuits.errors import DataError
from v1circuits.learning.calibration import Calibration, calibrate, class_shares
from v1circuits.learning.gauge import MEASURES, NULLS, Gauge
from v1circuits.learning.readout import Readout

NONE_OF_THESE = "none of these"
#: The share of the classes' own images that is refused, unless the caller says otherwise.
REFUSE = 0.02
#: Probabilities fade to even among this share of the least typical images.
_FADING = 0.05
#: And they fade over this distance above a bound on the nulls.
_RAMP = 0.1
#: Drawn stimuli can be nearly alike. Their spread is taken to be this much at least.
_LEAST_SPREAD = 0.1
_USUAL_SPREAD = 0.2
_FAR = 30
#: Noise or clutter may lower the threshold by this much at most, where a typical lead is 1.
_MOST_FORGIVEN = 2.0
_NULLS = ("mean", "gain", "weights", "bias")
_OWN = ("bounds", "reach", "fits", "log_shares")


@dataclass(frozen=True, eq=False)
class Doubt:
    """What held-out images showed of when a readout is right, and of what its classes look like.

    Its methods take **readings**: the rows that ``extract(circuit, images, readout=doubt.gauge)``
    gives.

    Attributes
    ----------
    gauge : Gauge
        The readout, with what it measures beside the scores.
    calibration : Calibration
        From scores to probabilities.
    bounds : ndarray, shape (class, 3)
        An image that is taken for a class is a blank, noise or a grating if it measures less than
        these. They lie below what that class's own images measure.
    reach : ndarray, shape (class,)
        The distance from the mean row that is usual for each class.
    fits, log_shares : ndarray, shape (point,)
        How well held-out images fitted their best class, rising, and the log of the share that
        fitted no better.
    """

    gauge: Gauge
    calibration: Calibration
    bounds: np.ndarray
    reach: np.ndarray
    fits: np.ndarray
    log_shares: np.ndarray

    def probabilities(self, readings: np.ndarray) -> np.ndarray:
        """Give each class's probability, which fades to an even share for a strange image.

        Parameters
        ----------
        readings : ndarray, shape (image, class + 4)
            A row of NaN gives NaN.

        Returns
        -------
        ndarray, shape (image, class)
            Rows sum to 1, and are highest where the scores are.
        """
        known = self.calibration.probabilities(_graded(self.gauge, readings))
        trust = np.minimum(self.typicality(readings) / _FADING, self._clearance(readings) / _RAMP)
        # A trace is left, which keeps the classes' order.
        trust = trust.clip(1e-6, 1)[:, None]
        return trust * known + (1 - trust) / known.shape[1]

    def typicality(self, readings: np.ndarray) -> np.ndarray:
        """Give the share of the classes' own images that would fit no better than each of these.

        Parameters
        ----------
        readings : ndarray, shape (image, class + 4)
            Of the images.

        Returns
        -------
        ndarray, shape (image,)
            From 0 to 1. It is 0 for what is taken for a blank, noise or a grating.
        """
        shares = np.exp(np.interp(self._fit(readings), self.fits, self.log_shares))
        return np.where(self._clearance(readings) < 0, 0, shares)

    def refuses(self, readings: np.ndarray, rate: float | None = None) -> np.ndarray:
        """Say which images are of none of the classes.

        Parameters
        ----------
        readings : ndarray, shape (image, class + 4)
            Of the images.
        rate : float, optional
            The share of the classes' own images that may be refused. By default 0.02.

        Returns
        -------
        ndarray of bool, shape (image,)
            True where `typicality` is below the rate, and for a row of NaN.
        """
        return ~(self.typicality(readings) >= checked_rate(rate))

    def labels(
        self, readings: np.ndarray, none: Any = None, rate: float | None = None
    ) -> np.ndarray:
        """Give each image's best class, or another answer if it is refused.

        Parameters
        ----------
        readings : ndarray, shape (image, class + 4)
            Of the images.
        none : str or number, optional
            That answer. By default, "none of these".
        rate : float, optional
            As for `refuses`.

        Returns
        -------
        ndarray, shape (image,)
            Of objects, if `none` and the classes are not both text or both numbers.
        """
        answer = np.array([NONE_OF_THESE if none is None else none])
        choices = self.gauge.classes, answer
        kinds = {"i" if part.dtype.kind in "iuf" else part.dtype.kind for part in choices}
        answers = np.concatenate(
            [part.astype(object) if len(kinds) > 1 else part for part in choices]
        )
        return answers[np.where(self.refuses(readings, rate), -1, _best(readings))]

    def arrays(self) -> dict[str, np.ndarray]:
        """Give what a model's archive holds of it, beside the readout.

        Returns
        -------
        dict of str to ndarray
            Each name starts with "doubt_".
        """
        arrays = self.calibration._asdict() | {name: getattr(self, name) for name in _OWN}
        if self.gauge.nulls is not None:
            arrays |= {name: getattr(self.gauge.nulls, name) for name in _NULLS}
        return {f"doubt_{name}": np.asarray(value) for name, value in arrays.items()}

    @classmethod
    def from_arrays(cls, readout: Readout, members: Mapping[str, np.ndarray]) -> Self | None:
        """Read what `arrays` gave.

        Parameters
        ----------
        readout : Readout
            The one that it was fitted to.
        members : mapping of str to ndarray
            A model's archive.

        Returns
        -------
        Doubt or None
            None if the archive has none.
        """
        own = {k.removeprefix("doubt_"): v for k, v in members.items() if k.startswith("doubt_")}
        if not own:
            return None
        c, points = len(readout.classes), (own["fits"].size,) if "fits" in own else ()
        shapes = {"unit": (), "slopes": (3,), "reserve": (), "bounds": (c, len(NULLS))}
        shapes |= {"reach": (c,), "fits": points, "log_shares": points}
        if own.keys() & set(_NULLS):
            d, k = len(readout.mean), 1 + len(NULLS)
            shapes |= {"mean": (d,), "gain": (d,), "weights": (d, k), "bias": (k,)}
        if {name: array.shape for name, array in own.items()} != shapes or not all(
            array.dtype.kind == "f" and np.isfinite(array).all() for array in own.values()
        ):
            raise DataError("it is damaged (its doubt is incomplete): copy or train it again")
        nulls = None
        if "mean" in own:
            mean, gain, weights, bias = (own[name] for name in _NULLS)
            nulls = Readout(np.arange(k), mean, gain, weights, bias, "ridge", 0.0, 0.0)
        calibration = Calibration(float(own["unit"]), own["slopes"], float(own["reserve"]))
        return cls(Gauge.of(readout, nulls), calibration, *(own[name] for name in _OWN))

    def _clearance(self, readings: np.ndarray) -> np.ndarray:
        return (readings[:, -MEASURES:-1] - self.bounds[_best(readings)]).min(axis=1)

    def _fit(self, readings: np.ndarray) -> np.ndarray:
        """The winner's lead, less the image's distance from the training images."""
        lead = self.calibration.leads(_graded(self.gauge, readings)).max(axis=1)
        distance = np.log1p(readings[:, -1] / self.reach[_best(readings)])
        # The scores of few classes span few directions, so distance says more beside them.
        return lead - 12 / len(self.reach) ** 0.75 * distance


def fit_doubt(
    gauge: Gauge, readings: np.ndarray, codes: np.ndarray, keys: np.ndarray, unseen: np.ndarray
) -> Doubt:
    """Fit to the readings of training images, with their classes' `codes` and their groups' `keys`.

    Those that are not `unseen` could not be held out. They show only what their class looks like.
    """
    n_classes, n_groups = len(gauge.classes), len(np.unique(keys[unseen]))
    calibration = calibrate(_graded(gauge, readings[unseen]), codes[unseen], n_groups)
    nulls, distances = readings[:, -MEASURES:-1].astype(float), readings[:, -1].astype(float)
    bounds = np.zeros((n_classes, len(NULLS)))
    reach = np.full(n_classes, max(np.median(distances), 1e-6))
    for code in np.unique(codes):
        own = codes == code
        # A class of blanks, noise or gratings lowers its own bound, and is not refused as one.
        # Few images say little of a spread, so it starts as if five had shown a usual one.
        count = len(np.unique(keys[own]))
        spread = np.sqrt((count * nulls[own].var(axis=0) + 5 * _USUAL_SPREAD**2) / (count + 4))
        lowest = nulls[own].mean(axis=0) - 2.5 * np.maximum(spread, _LEAST_SPREAD)
        bounds[code] = np.minimum(0, lowest) - 1 / len(readings)  # The readout itself varies.
        reach[code] = max(reach[code], distances[own].min())
    doubt = Doubt(gauge, calibration, bounds, reach, np.zeros(1), np.zeros(1))
    if not n_groups:  # Nothing says how well a new image should fit.
        return doubt
    fits = doubt._fit(readings)
    order = np.argsort(fits, kind="stable")
    weights = class_shares(codes)[order]
    # A new image is as likely to take one rank among the n groups as another.
    n = len(np.unique(keys))
    logs = np.log((1 + n * (np.cumsum(weights) - weights)) / (n + 1))
    # Below the worst, the share falls off exponentially, about as Student's t does for that n.
    scale = max(fits.std(), _LEAST_SPREAD) * (0.4 + 3 / n)
    fits = fits[order] - 1e-3  # Round-off must not part an image from its copies.
    return replace(
        doubt, fits=np.r_[fits[0] - _FAR * scale, fits], log_shares=np.r_[logs[0] - _FAR, logs]
    )


def accepting(doubt: Doubt, readings: np.ndarray) -> Doubt:
    """Lower the bounds so that no training image with these readings is taken for a null."""
    bounds = doubt.bounds.copy()
    np.minimum.at(bounds, _best(readings), readings[:, -MEASURES:-1] - _RAMP)
    return replace(doubt, bounds=bounds)


def forgiving(doubt: Doubt, readings: np.ndarray, codes: np.ndarray, fully: bool) -> Doubt:
    """Stretch the lowest fits, so that most images with these readings pass at the default rate.

    `fully` also keeps their probabilities from fading.
    Only those whose best class is their own `codes` count, and only if most are so.
    """
    right = _best(readings) == codes
    if right.mean() < 0.75 or len(doubt.fits) < 2:
        return doubt
    marks = np.log([_FADING, 2 * _FADING] if fully else [REFUSE, _FADING])
    threshold, usual = np.interp(marks, doubt.log_shares, doubt.fits)
    lowered = min(threshold - np.quantile(doubt._fit(readings[right]), 0.1), _MOST_FORGIVEN)
    if lowered <= 0:
        return doubt
    logs = np.sort(np.r_[doubt.log_shares, marks])
    fits = np.interp(logs, doubt.log_shares, doubt.fits)
    return replace(
        doubt, fits=fits - np.interp(fits, [threshold, usual], [lowered, 0]), log_shares=logs
    )


def required(doubt: Doubt | None) -> Doubt:
    """Refuse a model that has none."""
    if doubt is None:
        raise DataError(
            "this model was saved without calibration, so it has no probabilities and cannot "
            f"answer '{NONE_OF_THESE}': train it again"
        )
    return doubt


def checked_rate(rate: Any) -> float:
    """Give the rate of refusals that was asked for, or the default for None."""
    if rate is None:
        return REFUSE
    if not isinstance(rate, Real) or not 0 <= float(rate) < 1:
        raise DataError(
            f"refuse is {rate!r}: give the share of real images that may be refused, from 0 to "
            "under 1, such as 0.05"
        )
    return float(rate)


def _best(readings: np.ndarray) -> np.ndarray:
    return readings[:, :-MEASURES].argmax(axis=1)


def _graded(readout: Readout, readings: np.ndarray) -> np.ndarray:
    """Scores that say how sure they are. Votes do not, but the margins that break ties do."""
    scores = readings[:, :-MEASURES].astype(float)
    if readout.kind != "svm-pairs":
        return scores
    c = scores.shape[1]
    wins = np.round((scores + 1) * (c - 1) / 2)
    margins = np.arctanh(np.clip((scores + 1 - 2 * wins / (c - 1)) * 2 * c, -0.999, 0.999))
    # The class with the most votes stays first.
    margins[np.arange(len(scores)), _best(readings)] = margins.max(axis=1) + 1e-3
    return margins
