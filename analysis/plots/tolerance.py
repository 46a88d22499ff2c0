"""Accuracy against an object's place and size, and against noise and clutter."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from v1circuits.analysis.plots.style import GREY, PAGE, PALETTE, journal, literal, new_figure
from v1circuits.analysis.tolerance import Tolerance
from v1circuits.analysis.tolerance.result import CURVES
from v1circuits.errors import DataError

__all__ = ["plot_curve", "tolerance_figure"]

_LABELS = {
    "shift": ("Moved", "Shift (pixels)"),
    "size": ("Resized", "Diameter (pixels)"),
    "noise": ("Noisy", "SD (white is 1)"),
    "clutter": ("In clutter", "Its contrast"),
    "shift in clutter": ("Moved in clutter", "Shift (pixels)"),
}


@journal()
def plot_curve(result: Tolerance, curve: str, ax: Axes) -> Axes:
    """Draw one curve for the model and for its lesion, with 95% intervals and the level of chance.

    Parameters
    ----------
    result : Tolerance
        From `tolerance`.
    curve : {"shift", "size", "noise", "clutter", "shift in clutter"}
        What varies along it.
    ax : matplotlib.axes.Axes
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    points = result.curve(curve)
    for variant, colour, marker in zip(result.answers, PALETTE, "os", strict=False):
        estimates = [result.accuracy(condition, variant) for condition in points.values()]
        value, low, high = np.reshape(estimates, (-1, 3)).T
        ax.fill_between(list(points), low, high, color=colour, alpha=0.15, linewidth=0)
        ax.plot(list(points), value, color=colour, marker=marker, label=variant, clip_on=False)
    ax.axhline(100 / len(result.classes), color=GREY, linestyle=":", linewidth=0.8, label="chance")
    title, label = _LABELS[curve]
    ax.set(title=title, xlabel=label, ylabel="Correct (%)", ylim=(0, 100))
    return ax


@journal()
def tolerance_figure(result: Tolerance) -> Figure:
    """Draw every curve that has two points or more, side by side.

    Parameters
    ----------
    result : Tolerance
        From `tolerance`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel a curve.
    """
    curves = [name for name in CURVES if len(result.curve(name)) > 1]
    if not curves:
        raise DataError("no curve has two points: vary one thing at a time from the clean display")
    size = PAGE * (len(curves) + 5) / 10, 2.4
    figure, axes = new_figure(1, len(curves), size, sharey=True, squeeze=False)
    for curve, ax in zip(curves, axes[0], strict=True):
        plot_curve(result, curve, ax).label_outer()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    name, data = literal(result.model), literal(result.settings["data"]["name"])
    figure.suptitle(f"{name} on {len(result.classes)} classes of {data}")
    return figure
