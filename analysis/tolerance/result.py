"""A model's answers under each condition, and the curves that they make."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from v1circuits.analysis.reporting.tables import Cells, terminal_table
from v1circuits.analysis.tolerance import intervals
from v1circuits.analysis.tolerance.displays import CLEAN, CONDITIONS, Condition
from v1circuits.analysis.tolerance.intervals import Estimate
from v1circuits.errors import DataError, unknown

FORMAT_VERSION = 1
INTACT, LESIONED = "intact", "without attention"
#: For each curve: where it starts, the field that it varies, and that field's usual values.
CURVES: dict[str, tuple[Condition, str, tuple[float, ...]]] = {
    "shift": (CLEAN, "shift", (0, 15, 30, 45)),
    "size": (CLEAN, "size", (50, 70, 100, 140)),
    "noise": (CLEAN, "noise", (0, 1 / 255, 0.02, 0.05, 0.1)),
    "clutter": (CLEAN, "clutter", (0, 0.25, 0.5, 1)),
    "shift in clutter": (Condition(clutter=1), "shift", (0, 15, 30, 45)),
}


def curve_conditions() -> list[Condition]:
    """The usual points of every curve."""
    return [
        replace(start, **{field: value})
        for start, field, values in CURVES.values()
        for value in values
    ]


@dataclass(frozen=True, eq=False)
class Tolerance:
    """What `tolerance` measured. A trial is one test image in one split.

    Attributes
    ----------
    model : str
        The circuit's name.
    classes : tuple of str
        The classes' names.
    conditions : tuple of Condition
        Those that were shown. The first is the clean one.
    answers : dict of str to ndarray (condition, trial)
        Indices into `classes`, from the "intact" model and perhaps "without attention".
    labels : ndarray (trial,)
        The right answers.
    units : ndarray (trial,)
        Trials of one image, or of one group, have one number. They are not independent.
    settings : dict
        The rest of what the answers depend on.
    """

    model: str
    classes: tuple[str, ...]
    conditions: tuple[Condition, ...]
    answers: dict[str, np.ndarray]
    labels: np.ndarray
    units: np.ndarray
    settings: dict[str, Any]

    def accuracy(self, condition: Condition | str = "clean", variant: str = INTACT) -> Estimate:
        """Give the mean of the classes' accuracies.

        Parameters
        ----------
        condition : Condition or str
            One that was shown, or its name in `CONDITIONS`.
        variant : str
            A key of `answers`.

        Returns
        -------
        Estimate
            In percent, with Wilson's 95% interval.
        """
        return intervals.accuracy(self._correct(condition, variant), *self._weights())

    def kept(self, condition: Condition | str, variant: str = INTACT) -> Estimate | None:
        """Give an accuracy as a share of that variant's own clean accuracy.

        Parameters
        ----------
        condition : Condition or str
            One that was shown, or its name in `CONDITIONS`.
        variant : str
            A key of `answers`.

        Returns
        -------
        Estimate or None
            In percent, with a paired 95% interval. None if no clean display was named rightly.
        """
        correct, clean = self._correct(condition, variant), self._correct(CLEAN, variant)
        if condition in (CLEAN, "clean") and clean.any():
            return Estimate(100, 100, 100)
        return intervals.ratio(correct, clean, *self._weights())

    def curve(self, name: str) -> dict[float, Condition]:
        """Give the conditions that lie on one curve.

        Parameters
        ----------
        name : {"shift", "size", "noise", "clutter", "shift in clutter"}
            What varies along it.

        Returns
        -------
        dict of float to Condition
            By the value that varies, in rising order.
        """
        if name not in CURVES:
            raise DataError(unknown("curve", name, CURVES))
        start, field, _ = CURVES[name]
        on = (c for c in self.conditions if replace(c, **{field: getattr(start, field)}) == start)
        return dict(sorted((getattr(c, field), c) for c in on))

    def table(self) -> str:
        """Give every condition's accuracy, and the share of the clean one that it keeps.

        Returns
        -------
        str
            A table for each variant, as ``v1circuits tolerance`` prints them.
        """

        def cells(estimate: Estimate | None) -> tuple[str, str]:
            if estimate is None:
                return "", ""
            return f"{estimate.value:.1f}%", f"({estimate.low:.0f}–{estimate.high:.0f})"

        tables = []
        for variant in self.answers:
            rows: list[Cells] = [
                (variant, "shift", "size", "noise", "clutter", "correct", "", "kept", "")
            ]
            for c in self.conditions:
                numbers = (f"{value:.3g}" for value in asdict(c).values())
                kept = None if c == CLEAN else self.kept(c, variant)
                scores = *cells(self.accuracy(c, variant)), *cells(kept)
                rows.append((_name(c) or "", *numbers, *scores))
            tables.append(terminal_table(rows, right=(1, 2, 3, 4, 5, 7)))
        return "\n".join(tables)

    def as_dict(self) -> dict[str, Any]:
        """Give every score and setting as plain data.

        Returns
        -------
        dict
            What ``v1circuits tolerance --json`` writes.
        """

        def point(condition: Condition, variant: str) -> dict[str, Any]:
            kept, correct = self.kept(condition, variant), self._correct(condition, variant)
            return {
                "variant": variant,
                "name": _name(condition),
                **{field: float(value) for field, value in asdict(condition).items()},
                "accuracy": self.accuracy(condition, variant)._asdict(),
                "kept": kept and kept._asdict(),
                "correct": np.bincount(self.labels[correct], minlength=len(self.classes)).tolist(),
            }

        return {
            "format": "v1circuits-tolerance",
            "version": FORMAT_VERSION,
            "model": self.model,
            "classes": list(self.classes),
            "trials": np.bincount(self.labels).tolist(),
            "settings": self.settings,
            "points": [point(c, variant) for variant in self.answers for c in self.conditions],
        }

    def _correct(self, condition: Condition | str, variant: str) -> np.ndarray:
        if variant not in self.answers:
            raise DataError(unknown("variant", variant, self.answers))
        if (condition := named(condition)) not in self.conditions:
            raise DataError(f"{condition} was not shown: add it to the conditions")
        return self.answers[variant][self.conditions.index(condition)] == self.labels

    def _weights(self) -> tuple[np.ndarray, float]:
        """Each trial's weight, and how many independent trials of equal weight they are worth."""
        weights = 1 / np.bincount(self.labels)[self.labels]
        return weights, float(weights.sum() ** 2 / np.sum(np.bincount(self.units, weights) ** 2))


def named(condition: Condition | str) -> Condition:
    if not isinstance(condition, Condition) and condition not in CONDITIONS:
        raise DataError(unknown("condition", condition, CONDITIONS))
    return condition if isinstance(condition, Condition) else CONDITIONS[condition]


def _name(condition: Condition) -> str | None:
    return next((name for name, own in CONDITIONS.items() if own == condition), None)
